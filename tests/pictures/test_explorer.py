"""The page in real Chromium, which must be on the PATH."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import tokenembed as te

AWKWARD = [
    "</script><img src=x onerror=alert(1)>",
    "$x_{$",
    "[bold]",
    "<!--",
    "__proto__",
    "$title",
]


@pytest.fixture(scope="module")
def browser(request):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if request.config.getoption("--browser") else pytest.skip)("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, demo_model, cli, tmp_path):
    demo = te.load(demo_model)
    rows = np.random.default_rng(0).normal(size=(len(AWKWARD), demo.d_model)).astype(np.float32)
    rows[-1] = 0
    te.Embeddings(demo.tokens + AWKWARD, np.vstack([demo.matrix, rows])).save(tmp_path / "<b>$m")
    assert cli("explore", "--vectors=<b>$m", "--output=page.html").code == 0
    page, faults, address = browser.new_page(), [], (tmp_path / "page.html").as_uri()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url != address and faults.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert faults == []


def listed(page):
    return page.locator("#results .token").all_text_contents()


def assert_lists(page, records):
    cosines = list(map(float, page.locator("#results .cosine").all_text_contents()))
    assert listed(page) == [record["token"] for record in records]
    assert cosines == pytest.approx([record["cosine"] for record in records], abs=6e-4)


def drawn(page, expression):
    """Evaluates once the next frame is drawn."""
    return page.evaluate(f"new Promise(done => requestAnimationFrame(() => done({expression})))")


def test_search_and_neighbours_by_keyboard_agree_with_the_command_line(page, cli):
    page.focus("#search")
    page.keyboard.type("KING")
    assert listed(page) == ["king", "walking"]
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert_lists(page, cli("neighbors", "--vectors=<b>$m", "walking", "--json").json["walking"])
    page.focus("#map")
    before = drawn(page, "wordMap.view")
    for key in ("+", "ArrowRight"):
        page.keyboard.press(key)
    after = drawn(page, "wordMap.view")
    assert after["scale"] > before["scale"] and after["x"] > before["x"]


def test_a_click_on_the_map_lists_neighbours(page, cli):
    label = drawn(page, "wordMap.labels[3]")
    page.click("#map", position={"x": label["left"] + 3, "y": label["y"]})
    word = te.load("<b>$m").tokens[label["row"]]
    assert_lists(page, cli("neighbors", "--vectors=<b>$m", word, "--json").json[word])


@pytest.mark.parametrize("expression", ["King - man + woman", "王−男＋女"])
def test_an_analogy_agrees_and_draws_its_arrows(page, cli, expression):
    page.fill("#analogy", expression)
    page.keyboard.press("Enter")
    answer = cli("analogy", "--vectors=<b>$m", expression, "--json").json
    assert_lists(page, answer["answers"])
    arrows = drawn(page, "wordMap.marks.arrows.map(pair => pair.map(row => data.tokens[row]))")
    (first, second), (minus,) = answer["positive"], answer["negative"]
    assert arrows == [[minus, first.lower()], [second, answer["answers"][0]["token"]]]
    page.fill("#analogy", "king - nonesuch")
    page.keyboard.press("Enter")
    assert "nonesuch" in page.text_content("#status") and listed(page) == []


def test_a_narrowed_window_keeps_an_analogy_in_view(page):
    page.fill("#analogy", "king - man + woman")
    page.keyboard.press("Enter")
    page.set_viewport_size({"width": 320, "height": 600})
    page.wait_for_function("() => wordMap.width === 320")
    places = drawn(page, "wordMap.marks.arrows.flat().map(row => [wordMap.x(row), wordMap.y(row)])")
    height = drawn(page, "wordMap.height")
    assert len(places) == 4 and all(0 < x < 320 and 0 < y < height for x, y in places)


def test_tokens_stay_text_in_a_narrow_window(page):
    page.set_viewport_size({"width": 320, "height": 600})
    assert page.text_content("h1") == "<b>$m"
    for token in AWKWARD:
        page.fill("#search", token)
        assert listed(page) == [token]
        page.keyboard.press("Enter")
        assert page.text_content("#status") == f"Nearest to {token}"
        assert "NaN" not in page.text_content("#results")
    assert drawn(page, "[document.documentElement.scrollWidth, wordMap.width]") == [320, 320]
