//! Link and open tracking in HTML. Only `href` values change and one image is added; every other byte stays.
//!
//! The HTML is parsed at most once, for the positions to change, and each recipient's version is spliced from those.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{LazyLock, OnceLock};

use lol_html::errors::RewritingError;
use lol_html::html_content::{Element, TextChunk};
use lol_html::{ElementContentHandlers, HtmlRewriter, MemorySettings, Selector, Settings, end_tag};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{html_charset, unsubscribe_link};

/// Gives the tracking URL for a link's target and the number of distinct tracked links in the email.
pub type TrackLink<'a> = dyn Fn(&str, u16) -> String + Sync + 'a;

/// A token is a third longer than its target, and proxies refuse a request line over 8 KB.
const MAX_TARGET: usize = 4096;
const MAX_TEXT: usize = 256;
/// The most links of one part, and the most bytes that tracking adds to one email. Later links work as they are.
const MAX_LINKS: usize = 5000;
pub(super) const MAX_GROWTH: usize = 1 << 20;

static TRACKED: LazyLock<Selector> = LazyLock::new(|| "a, area, body".parse().expect("the selector is valid"));
static WITH_TEXT: LazyLock<Selector> = LazyLock::new(|| "a".parse().expect("the selector is valid"));

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Html {
    source: String,
    #[serde(skip)]
    places: OnceLock<Places>,
}

#[derive(Debug, Clone)]
struct Places {
    links: Vec<Link>,
    end_of_body: usize,
}

#[derive(Debug, Clone)]
struct Link {
    /// The attribute's value, without its quotes.
    value: Range<usize>,
    target: String,
    /// The start of what the reader sees.
    text: String,
}

impl Link {
    /// Mail clients warn of fraud when a link shows one site and leads to another, as a tracked one would.
    fn shows_an_address(&self) -> bool {
        let text = htmlize::unescape(&self.text).to_lowercase();
        if !text.contains('.') {
            return false;
        }
        let site = |url: &str| Some(Url::parse(url).ok()?.host_str()?.trim_start_matches("www.").to_owned());
        let text = text.trim();
        text.contains("://") || text.starts_with("www.") || site(&format!("http://{text}")) == site(&self.target)
    }
}

impl Html {
    pub fn new(source: String) -> Self {
        Self { source: html_charset::declaring_utf8(source), places: OnceLock::new() }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// One recipient's version. `links` comes with the number of distinct tracked links in the whole email, and `room`
    /// is by how much they may still grow.
    pub fn tracked(
        &self,
        pixel_url: Option<&str>,
        links: Option<(&TrackLink<'_>, u16)>,
        room: &mut usize,
    ) -> Cow<'_, str> {
        if pixel_url.is_none() && links.is_none() {
            return Cow::Borrowed(&self.source);
        }
        let places = self.places();
        let mut edits = Vec::new();
        if let Some((track, distinct)) = links {
            for Link { value, target, .. } in &places.links {
                if *room == 0 {
                    break;
                }
                let url = htmlize::escape_all_quotes(track(target, distinct));
                let is_quoted = self.source[..value.start].ends_with(['"', '\'']);
                *room = room.saturating_sub(url.len().saturating_sub(value.len()));
                edits.push((value.clone(), if is_quoted { url.into_owned() } else { format!("\"{url}\"") }));
            }
        }
        if let Some(url) = pixel_url.map(htmlize::escape_attribute) {
            // Not `display:none`: some clients do not load a hidden image.
            let pixel =
                format!(r#"<img src="{url}" width="1" height="1" alt="" style="border:0;width:1px;height:1px">"#);
            let position = edits.partition_point(|(replaced, _)| replaced.start < places.end_of_body);
            edits.insert(position, (places.end_of_body..places.end_of_body, pixel));
        }

        let mut html = String::with_capacity(self.source.len() + edits.iter().map(|edit| edit.1.len()).sum::<usize>());
        let mut copied = 0;
        for (replaced, text) in edits {
            html.extend([&self.source[copied..replaced.start], &text]);
            copied = replaced.end;
        }
        Cow::Owned(html + &self.source[copied..])
    }

    fn places(&self) -> &Places {
        self.places.get_or_init(|| {
            let (links, is_in_link) = (RefCell::new(Vec::new()), Cell::new(false));
            let end_of_body = Rc::new(Cell::new(self.source.len()));
            let mut is_in_body = false;
            let handlers = ElementContentHandlers::default().element(|element: &mut Element<'_, '_>| {
                if element.tag_name() != "body" {
                    let link = (links.borrow().len() < MAX_LINKS).then(|| link_of(element)).flatten();
                    is_in_link.set(link.is_some());
                    links.borrow_mut().extend(link);
                } else if !std::mem::replace(&mut is_in_body, true) && element.can_have_content() {
                    let end_of_body = Rc::clone(&end_of_body);
                    element.on_end_tag(end_tag!(move |tag| {
                        end_of_body.set(tag.source_location().bytes().start);
                        Ok(())
                    }))?;
                }
                Ok(())
            });
            let texts = ElementContentHandlers::default().text(|chunk: &mut TextChunk<'_>| {
                if let Some(Link { text, .. }) = links.borrow_mut().last_mut().filter(|_| is_in_link.get()) {
                    let piece = if text.is_empty() { chunk.as_str().trim_start() } else { chunk.as_str() };
                    text.push_str(&piece[..piece.floor_char_boundary(MAX_TEXT.saturating_sub(text.len()))]);
                }
                Ok(())
            });
            let settings = Settings::new()
                .append_element_content_handler((Cow::Borrowed(&TRACKED), handlers))
                .append_element_content_handler((Cow::Borrowed(&WITH_TEXT), texts));
            // Where absurd nesting stops the parser, the links from there on stay as they are.
            _ = parse(&self.source, settings);
            let mut links = links.take();
            links.retain(|link| !link.shows_an_address());
            Places { links, end_of_body: end_of_body.get() }
        })
    }
}

pub(super) fn count_distinct<'a>(parts: impl Iterator<Item = &'a Html>) -> u16 {
    let targets: HashSet<_> = parts.flat_map(|html| &html.places().links).map(|link| &link.target).collect();
    targets.len().try_into().unwrap_or(u16::MAX)
}

/// Runs `settings`' handlers over `html`. Fails only when the open elements fill 32 MB, some 200,000 deep.
pub(super) fn parse(html: &str, settings: Settings<'_, '_>) -> Result<(), RewritingError> {
    let memory = MemorySettings::new().with_preallocated_parsing_buffer_size(0).with_max_allowed_memory_usage(32 << 20);
    let mut parser = HtmlRewriter::new(settings.with_strict(false).with_memory_settings(memory), |_: &[u8]| {});
    parser.write(html.as_bytes())?;
    parser.end()
}

fn link_of(element: &Element<'_, '_>) -> Option<Link> {
    if element.has_attribute("data-notrack") {
        return None;
    }
    let href = element.attributes().iter().find(|attribute| attribute.name() == "href")?;
    let target = read_href(&href.value());
    let (scheme, _) = target.split_once("://")?;
    let is_web = scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http");
    let value = href.value_source_location()?.bytes();
    let is_final = !unsubscribe_link::is_in(&target);
    (is_web && is_final && target.len() <= MAX_TARGET && Url::parse(&target).is_ok()).then_some(Link {
        value,
        target,
        text: String::new(),
    })
}

/// An attribute's URL as a browser reads it: the HTML standard decodes references, by rules that leave `&copy=1`
/// alone, and the URL standard then drops surrounding spaces and every tab and line break.
pub(super) fn read_href(value: &str) -> String {
    let decoded = htmlize::unescape_attribute(value).replace('\0', "\u{fffd}");
    decoded.trim_matches(|c| c <= ' ').replace(['\t', '\n', '\r'], "")
}

/// The `Location` value that takes a browser to `target`: the very same text if that is printable ASCII, and otherwise
/// what the browser would have made of it, with a punycode host and percent-encoded UTF-8.
pub fn location(target: &str) -> String {
    let is_printable = |byte: u8| matches!(byte, b' '..=b'~');
    if target.bytes().all(is_printable) {
        return target.to_owned();
    }
    match Url::parse(target) {
        Ok(url) => url.into(),
        Err(_) => {
            let encode = |byte| if is_printable(byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
            target.bytes().map(encode).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// The HTML with every tracked link as `T`, and the targets that were asked for.
    fn rewritten(source: &str) -> (String, Vec<String>) {
        let targets = Mutex::new(Vec::new());
        let track = |target: &str, _| {
            targets.lock().push(target.to_owned());
            "T".to_owned()
        };
        let html = Html::new(source.to_owned()).tracked(None, Some((&track, 1)), &mut { MAX_GROWTH }).into_owned();
        (html, targets.into_inner())
    }

    #[test]
    fn only_the_value_changes() {
        let source = "\u{feff}<P>я<A  class='x' HREF = 'https://a.test/1' href=\"https://a.test/no\">\r\n\
                      <area href=http://a.test/2 ><svg><a href=\"HTTPS://a.test/3\"/></svg>";
        let expected = "\u{feff}<P>я<A  class='x' HREF = 'T' href=\"https://a.test/no\">\r\n\
                        <area href=\"T\" ><svg><a href=\"T\"/></svg>";
        assert_eq!(rewritten(source).0, expected);
    }

    #[test]
    fn everything_else_is_left_alone() {
        let source = format!(
            r##"<a href="mailto:a@a.test"><a href="tel:+7"><a href="#top"><a href="app://x?u=https://a.test"><a href>
            <a href="/cart"><a href="https://"><a DATA-NOTRACK href="https://a.test/"><link href="https://a.test/">
            <!--[if mso]><a href="https://a.test/"><![endif]--><style>/* <a href="https://a.test/"> */</style>
            <textarea><a href="https://a.test/"></textarea><p title='<a href="https://a.test/">'>
            <a href="https://a.test/{}"><a href="https://a.test/"##,
            "x".repeat(MAX_TARGET)
        );
        assert_eq!(rewritten(&source), (source.clone(), vec![]));
    }

    #[test]
    fn a_link_that_shows_an_address_is_left_alone() {
        let is_tracked =
            |text: &str| !rewritten(&format!("<a href='https://www.пример.рф/p?a&amp;b'>{text}</a>.")).1.is_empty();
        for text in [
            "https://www.пример.рф/p?a&amp;b",
            "\n <b>HTTPS://пример</b><wbr>.рф/p…",
            "Open https://other.test",
            "Пример.рф/p",
            "www.other.test",
        ] {
            assert!(!is_tracked(text), "{text}");
        }
        for text in ["Reset it.", "invoice.pdf", "Go to пример.рф", "<img src='https://a.test/'>"] {
            assert!(is_tracked(text), "{text}");
        }
    }

    #[test]
    fn a_signed_link_survives_exactly() {
        let (_, targets) = rewritten(r#"<a href="https://a.test/p?id=1&amp;mac=x%2By%3D&copy=1#итог">"#);
        assert_eq!(location(&targets[0]), "https://a.test/p?id=1&mac=x%2By%3D&copy=1#%D0%B8%D1%82%D0%BE%D0%B3");
        assert_eq!(location("HTTP://A.test:80/a/../{b}?'"), "HTTP://A.test:80/a/../{b}?'");
        assert_eq!(location("no url\r\nя"), "no url%0D%0A%D1%8F");
    }

    #[test]
    fn the_pixel_goes_before_the_real_end_of_the_body() {
        for expected in [
            "<p>a@",
            "<body><!-- </body> -->a@</BODY ></html><!-- </body> -->",
            "<html><body><p>a@</html>",
            "<body>@</body><a href='https://a.test/'>",
        ] {
            let html = Html::new(expected.replace('@', ""));
            let tracked = html.tracked(Some("p?a&b"), Some((&|target, _| target.to_owned(), 1)), &mut { MAX_GROWTH });
            let pixel = r#"<img src="p?a&amp;b" width="1" height="1" alt="" style="border:0;width:1px;height:1px">"#;
            assert_eq!(tracked, expected.replace('@', pixel));
        }
    }

    #[test]
    fn links_stay_as_they_are_once_the_room_is_used_up() {
        let (html, mut room) = (Html::new("<a href='http://a.test/'>".repeat(3)), 10);
        let mut tracked =
            || html.tracked(None, Some((&|target, _| format!("{target}longer"), 1)), &mut room).into_owned();
        assert_eq!([tracked(), tracked()].map(|part| part.matches("longer").count()), [2, 0]);
    }

    #[test]
    fn a_repeated_target_counts_once() {
        let html = Html::new("<a href=http://a.test/1><a href=http://a.test/2><a href='http://a.test/&#49;'>".into());
        assert_eq!(count_distinct([&html, &html].into_iter()), 2);
    }

    #[test]
    fn any_url_comes_out_as_a_browser_would_have_read_it() {
        let mut random = fastrand::Rng::with_seed(5);
        let starts = ["http://a.test", "HTTPS://Пример.РФ:443", " https://u:p@[::1]:8", "\nht\ttps://a.test."];
        let pieces = [
            "/", "/..", "?", "#", "&", "=", "+", "%", "%2B", "%d1", "\\", " ", "\t", "\n", "\"", "'", "<", ">", "`",
            "{", "|", "^", ";", "a", "amp;", "copy", "я", "🧾", "\u{a0}", "\u{1}",
        ];
        for _ in 0..3000 {
            let mut url = format!("{}/", starts[random.usize(..starts.len())]);
            url.extend((0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]));
            let quote = ["\"", "'", ""][random.usize(..3)];
            let spell = |c: char| match c {
                '&' => "&amp;".to_owned(),
                _ if quote.contains(c) || quote.is_empty() && (c <= ' ' || c == '>') => format!("&#{};", c as u32),
                _ if random.u8(..8) == 0 => format!("&#x{:x};", c as u32),
                _ => c.to_string(),
            };
            let source = format!("<a href={quote}{}{quote}>", url.chars().map(spell).collect::<String>());

            let sent = location(&rewritten(&source).1[0]);
            assert!(sent.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{source}");
            assert_eq!(Url::parse(&sent).unwrap(), Url::parse(&url).unwrap(), "{source}");
        }
    }
}
