from hypothesis import strategies as st

_TRICKY = [
    *"ab'stdm1 \n\t\r\0.-_#é猫がΣİ😀\u3099\u0301\u093f\u00a0\u3000\u0085\u2028\x1c\u1100\u1161",
    *["'re", "'ve", "'ll", "  ", "aaaa", "abcdefghijklmnopq"],
]
# Tools differ in their Unicode versions, so comparisons with peers use long-assigned characters.
tricky_text = st.lists(st.sampled_from(_TRICKY), max_size=40).map("".join)
any_text = tricky_text | st.text(max_size=40)
