"""What every page must be, on a phone and on paper."""

import re
from contextlib import contextmanager

PAPER_PX = 624
"""Letter paper, less margins of an inch."""

_CUT = """() => {
  const edge = document.documentElement.clientWidth + 1;
  const past = (element, box) => {
    const own = element.getBoundingClientRect();
    return own.width > 0 && (own.right > Math.min(box.right + 1, edge) || own.left < box.left - 1);
  };
  const within = (inner, outer) =>
    [...document.querySelectorAll(inner)].filter(
      (each) => each.checkVisibility() && past(each, each.closest(outer).getBoundingClientRect()),
    );
  const cut = [...within("td, th", ".table"), ...within(".plot svg.main-svg, .plot text", "figure")];
  return cut.map((each) => each.textContent.slice(0, 40));
}"""
_JARGON = r"`|\w\(s\)|\$-?[\d.]+(e[-+]?\d|[µnpf]\b)|modelled loss|ROI_T|(?<!\()(pooled|mean|baseline) ROI"


def assert_nothing_is_cut(page):
    cut = page.evaluate(_CUT)
    assert not cut, cut
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def assert_plain_words(page):
    """A term of the field may follow its meaning, in brackets."""
    found = re.search(_JARGON, page.locator("main").text_content(), re.IGNORECASE)
    assert found is None, found.string[max(found.start() - 40, 0) : found.end() + 40]


@contextmanager
def printing(page):
    """As in a browser, the page is told before it is laid out for the paper, and not again."""
    screen = page.viewport_size
    page.evaluate("() => dispatchEvent(new Event('beforeprint'))")
    page.evaluate("() => addEventListener('resize', (event) => event.stopImmediatePropagation(), true)")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": PAPER_PX, "height": screen["height"]})
    yield
    page.emulate_media(media="screen")
    page.set_viewport_size(screen)
    page.evaluate("() => dispatchEvent(new Event('afterprint'))")
