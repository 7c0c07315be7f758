//! The text part of an email that came as HTML only: its words, paragraphs and link targets, in one pass with no tree.
//!
//! Tables in mail are layout, so a row is just a line. Lines are not wrapped: the reader's client does that better.

use std::cell::RefCell;
use std::rc::Rc;

use lol_html::html_content::{Element, TextType};
use lol_html::{Settings, doc_text, element, end_tag};

use super::links::{parse, read_href};
use super::{Invalid, unsubscribe_link};

/// The parser looks through all awaited end tags at each one it meets, so their number is what keeps the pass linear.
const MAX_AWAITED: usize = 128;

pub fn from_html(html: &str) -> Result<String, Invalid> {
    let page = Rc::new(RefCell::new(PlainText::default()));
    let mut node = String::new();
    let settings = Settings::new()
        .append_element_content_handler(element!("*", |element| {
            let Some(end) = page.borrow_mut().start(element) else { return Ok(()) };
            let mut state = page.borrow_mut();
            // Half of the places are kept from blocks, which are often left unclosed and matter least.
            let limit = if matches!(end, End::Gap(_)) { MAX_AWAITED / 2 } else { MAX_AWAITED };
            if state.awaited >= limit || !element.can_have_content() {
                state.end(end);
                return Ok(());
            }
            state.awaited += 1;
            let page = Rc::clone(&page);
            element.on_end_tag(end_tag!(move |_| {
                let mut state = page.borrow_mut();
                state.awaited -= 1;
                state.end(end);
                Ok(())
            }))
        }))
        .append_document_content_handler(doc_text!(|chunk| {
            // Other types are titles, styles and scripts. A character reference may span two chunks.
            if chunk.text_type() == TextType::Data {
                node.push_str(chunk.as_str());
            }
            if chunk.last_in_text_node() {
                page.borrow_mut().write(&htmlize::unescape(&node));
                node.clear();
            }
            Ok(())
        }));
    parse(html, settings).map_err(|_| {
        Invalid::new("html", "nests too deeply to make a text part from; close its tags, or give `text`")
    })?;
    let mut page = page.take();
    page.end(End::Link);
    Ok(page.text)
}

/// What parts the next word from the last. The widest that was asked for wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Line,
    Paragraph,
}

/// What to do at an element's end tag.
#[derive(Clone, Copy)]
enum End {
    Gap(Gap),
    Link,
    Hidden,
    Preformatted,
}

#[derive(Default)]
struct PlainText {
    text: String,
    gap: Gap,
    has_bullet: bool,
    /// The open link's target, and where its words start in `text`.
    link: Option<(String, usize)>,
    hidden: usize,
    preformatted: usize,
    awaited: usize,
}

impl PlainText {
    fn start(&mut self, element: &Element<'_, '_>) -> Option<End> {
        let name = element.tag_name();
        let style = || element.get_attribute("style").unwrap_or_default().replace(' ', "").to_ascii_lowercase();
        // The preview line that templates hide. Only elements that must be closed count, lest the rest go with it.
        if matches!(&*name, "div" | "span" | "table") && style().contains("display:none") || name == "template" {
            self.hidden += 1;
            return Some(End::Hidden);
        }
        let gap = match &*name {
            _ if self.hidden > 0 => return None,
            "a" => {
                self.end(End::Link);
                let target = read_href(&element.get_attribute("href")?);
                self.link =
                    (target.contains(':') || unsubscribe_link::is_in(&target)).then_some((target, self.text.len()));
                return Some(End::Link);
            }
            "img" => {
                self.write(&htmlize::unescape_attribute(element.get_attribute("alt")?));
                return None;
            }
            "br" => {
                self.gap = if self.gap >= Gap::Line { Gap::Paragraph } else { Gap::Line };
                return None;
            }
            "pre" => {
                self.widen(Gap::Paragraph);
                self.preformatted += 1;
                return Some(End::Preformatted);
            }
            "td" | "th" => Gap::Space,
            "li" | "div" | "tr" | "dt" | "dd" | "center" | "section" | "article" | "header" | "footer" | "address" => {
                Gap::Line
            }
            "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "ul" | "ol" | "dl" | "table" | "blockquote" | "hr" => {
                Gap::Paragraph
            }
            _ => return None,
        };
        self.has_bullet |= name == "li";
        self.widen(gap);
        Some(End::Gap(gap))
    }

    fn end(&mut self, end: End) {
        match end {
            End::Gap(gap) => self.widen(gap),
            End::Hidden => self.hidden -= 1,
            End::Preformatted => {
                self.preformatted -= 1;
                self.widen(Gap::Paragraph);
            }
            End::Link => {
                let Some((target, start)) = self.link.take() else { return };
                let words = self.text[start..].trim();
                let shown = target.strip_prefix("mailto:").or(target.strip_prefix("tel:")).unwrap_or(&target);
                if words.is_empty() {
                    self.widen(Gap::Space);
                    self.push(&format!("<{shown}>"));
                } else if words != shown {
                    // RFC 3986 appendix C: the brackets keep punctuation out of the link.
                    self.text.extend([" <", shown, ">"]);
                }
            }
        }
    }

    fn widen(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    fn write(&mut self, text: &str) {
        if self.hidden > 0 {
            return;
        }
        if self.preformatted > 0 {
            return self.push(text);
        }
        for (position, word) in text.split(char::is_whitespace).enumerate() {
            if position > 0 {
                self.widen(Gap::Space);
            }
            // Templates pad their preview line with invisible characters.
            self.push(word.trim_matches(['\u{200b}', '\u{200c}', '\u{34f}', '\u{ad}', '\u{feff}']));
        }
    }

    fn push(&mut self, word: &str) {
        if word.is_empty() {
            return;
        }
        let gap = std::mem::take(&mut self.gap);
        if !self.text.is_empty() {
            self.text.push_str(["", " ", "\n", "\n\n"][gap as usize]);
        }
        if std::mem::take(&mut self.has_bullet) {
            self.text.push_str("- ");
        }
        self.text.push_str(word);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_reads_as_its_visible_words() {
        let html = r#"<html><head><title>T</title><style>p { color: red }</style><body>
            <div style="Display: none">Preview&nbsp;&zwnj;<a href="https://shop.test/x">x</a></div>
            <h1>Заказ&nbsp;№7</h1><p>Спа<b>сибо</b>,
               Анна!<br>Tea &amp; cake<!-- note -->
            <table><tr><td>Чай<td>300 ₽<tr><td>Торт</td><td>900 ₽</td></tr></table>
            <ul><li>one<li><p>two</ul><pre>a
  b</pre>
            <a href="https://shop.test/?a=1&amp;b=2"><img alt="Pay"></a>, <a href="mailto:a@a.test">a@a.test</a>
            <a href="https://shop.test/">https://shop.test/</a> <a href='#top'>up</a><script>x()</script>"#;
        let expected = "Заказ №7\n\nСпасибо, Анна!\nTea & cake\n\nЧай 300 ₽\nТорт 900 ₽\n\n- one\n\n- two\n\na\n  b\n\n\
                        Pay <https://shop.test/?a=1&b=2>, a@a.test https://shop.test/ up";
        assert_eq!(from_html(html).unwrap(), expected);
    }

    #[test]
    fn deep_nesting_keeps_its_words_and_links() {
        let html = "<div><table>".repeat(10_000) + "<a href='https://a.test/'>deep</a>" + &"</i></div>".repeat(10_000);
        assert_eq!(from_html(&html).unwrap(), "deep <https://a.test/>");
    }

    #[test]
    fn nesting_past_the_memory_limit_is_refused() {
        assert_eq!(from_html(&"<b>".repeat(1_000_000)).unwrap_err().field, "html");
    }
}
