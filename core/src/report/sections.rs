//! Divides a notice among the recipients that it lists, so that one's cause is never taken for another's.

use super::explanation::Explanation;
use super::parts::Parts;
use super::{MAX_FINDINGS, fields};
use crate::token::is_return_path;

pub(super) struct Sections {
    /// The notice without the lines that echo our subject.
    whole: String,
    listed: Vec<Section>,
}

struct Section {
    recipient: String,
    text: String,
}

impl Sections {
    pub fn of(parts: &Parts) -> Self {
        let mut sections = Self { whole: String::new(), listed: Vec::new() };
        let mut current = None;
        let mut list_indent = usize::MAX;
        for line in parts.notice.lines().filter(|line| !echoes_subject(line)) {
            let address = fields::address(line).filter(|address| is_recipient(address));
            let indent = line.len() - line.trim_start().len();
            let item = line.trim_start_matches(|c: char| c.is_whitespace() || "<>*-\"[".contains(c));
            match address.map(|address| (address, sections.position(address))) {
                Some((_, Some(known))) => current = Some(known),
                // An address further in than the list is part of a wrapped reply.
                Some((new, None)) if item.starts_with(new) && indent <= list_indent => {
                    if sections.listed.len() == MAX_FINDINGS {
                        break;
                    }
                    (current, list_indent) = (Some(sections.listed.len()), indent);
                    sections.listed.push(Section { recipient: new.to_owned(), text: String::new() });
                }
                _ => {}
            }
            let own = current.map(|index| &mut sections.listed[index].text);
            for text in own.into_iter().chain([&mut sections.whole]) {
                text.push_str(line);
                text.push('\n');
            }
        }
        // Sendmail's subject is a cause in its own words; most other subjects repeat ours.
        if let Some(cause) = parts.subject.strip_prefix("Returned mail:").filter(|cause| is_stock_cause(cause)) {
            sections.whole.push('\n');
            sections.whole.push_str(cause);
        }
        sections
    }

    fn position(&self, recipient: &str) -> Option<usize> {
        self.listed.iter().position(|section| section.recipient.eq_ignore_ascii_case(recipient))
    }

    /// The addresses that start a line.
    pub fn listed(&self) -> impl Iterator<Item = &str> {
        self.listed.iter().map(|section| section.recipient.as_str())
    }

    /// The first address inside a sentence that is not introduced as someone else's.
    pub fn mentioned(&self) -> Option<&str> {
        self.whole.lines().find_map(|line| {
            let address = fields::address(line).filter(|address| is_recipient(address))?;
            let before = line.split(address).next().unwrap_or_default().to_lowercase();
            let introductions = ["from", "sender", "contact", "message-id"];
            let last_words = || before.split_whitespace().rev().take(3);
            (!last_words().any(|word| introductions.iter().any(|it| word.starts_with(it)))).then_some(address)
        })
    }

    /// What bears on a recipient. That is the whole notice only if it `is_alone` in the report and in the list.
    pub fn explanation(&self, recipient: Option<&str>, is_alone: bool) -> Explanation<'_> {
        let section = recipient.and_then(|it| self.position(it)).map_or("", |index| &self.listed[index].text);
        let prose = if is_alone && self.listed.len() < 2 { &self.whole } else { section };
        Explanation { section, prose, ..Explanation::default() }
    }
}

/// Our own subject may be "Your account is disabled".
fn echoes_subject(line: &str) -> bool {
    let label = line.split_once(':').map(|(label, _)| label.to_lowercase()).unwrap_or_default();
    ["subject", "тема", "betreff", "objet", "件名"].iter().any(|word| label.contains(word))
}

fn is_stock_cause(text: &str) -> bool {
    ["User unknown", "Host unknown", "Cannot send message"].iter().any(|cause| text.trim_start().starts_with(cause))
}

fn is_recipient(address: &str) -> bool {
    let address = address.to_ascii_lowercase();
    let is_a_sender = is_return_path(&address) || address.contains("@bounces.");
    !is_a_sender && !address.starts_with("mailer-daemon@") && !address.starts_with("postmaster@")
}
