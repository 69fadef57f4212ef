"""Every file that is read or written, other than a corpus."""
