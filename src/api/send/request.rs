//! The body of a send: Resend's fields, and some of our own.

use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use synapsea_core::address::Mailbox;
use synapsea_core::schedule::parse_duration;
use utoipa::ToSchema;

use super::shapes::{Addresses, AtMost, Content, FileName, Headers, Tag, Values};
use crate::api::input::Time;
use crate::api::problem::Problem;
use crate::error::quoted;
use crate::message::template::{Allowance, Purpose, Rendered};
use crate::message::{Attachment, Body, Draft, Invalid, decode_name};
use crate::sending::{Order, Tracking};
use crate::store::emails::Addressing;
use crate::template_cache::Published;

type Tags = AtMost<Tag, 2048>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendRequest {
    /// Like `subject`, it may be left out only if the template has it.
    #[schema(example = "Shop <orders@example.com>")]
    from: Option<String>,
    #[schema(example = "delivered@simulator.test")]
    to: Addresses,
    #[schema(example = "Your order")]
    subject: Option<String>,
    html: Option<String>,
    /// Made from the HTML if it is left out.
    #[schema(example = "Thank you.")]
    text: Option<String>,
    cc: Option<Addresses>,
    bcc: Option<Addresses>,
    reply_to: Option<Addresses>,
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    headers: Option<Headers>,
    #[schema(value_type = Option<Vec<File>>)]
    attachments: Option<AtMost<File, 500>>,
    #[schema(value_type = Option<Vec<Tag>>)]
    tags: Option<Tags>,
    /// Comes back unchanged in every event.
    #[schema(value_type = Option<Object>)]
    metadata: Option<Box<RawValue>>,
    /// Marks subscription mail, which gets unsubscribe headers and yields to other mail.
    list: Option<String>,
    track: Option<Tracking>,
    scheduled_at: Option<Time>,
    /// If no server has taken it after this long, such as `10m`, it fails as `expired`.
    expires_in: Option<String>,
    /// For login codes and the like: it is never tracked, and an earlier complaint does not stop it.
    essential: Option<bool>,
    /// In place of `html` and `text`.
    template: Option<TemplateCall>,
    #[schema(ignore, value_type = Option<Object>)]
    topic_id: Option<IgnoredAny>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TemplateCall {
    /// The id or the alias of a published template.
    id: String,
    #[serde(default)]
    #[schema(value_type = Object)]
    variables: Values,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct File {
    #[schema(value_type = Option<String>)]
    filename: Option<FileName>,
    #[schema(value_type = Content, required)]
    content: Option<Content>,
    /// Guessed from the name if it is left out.
    content_type: Option<String>,
    /// Makes it an inline image, which the HTML shows as `cid:<content_id>`.
    #[serde(alias = "inline_content_id")]
    content_id: Option<String>,
    #[schema(ignore, value_type = Option<Object>)]
    path: Option<IgnoredAny>,
}

impl File {
    fn into_attachment(self, index: usize) -> Result<Attachment, Invalid> {
        let Self { filename, content, content_type, content_id, path } = self;
        let filename = filename.and_then(|name| name.0);
        let refuse = |name, problem| Invalid::new(format!("attachments[{index}].{name}"), problem);
        match (content, path) {
            (_, Some(_)) => {
                Err(refuse("path", "is not supported: files are never fetched; send the bytes in `content`"))
            }
            (None, None) => Err(refuse("content", "is missing; give the file in base64")),
            (Some(Content(content)), None) => Ok(Attachment { filename, content, content_type, content_id }),
        }
    }
}

fn mailbox(field: &str, text: &str) -> Result<Mailbox, Invalid> {
    let refuse = |problem| Invalid::new(field, format!("has {}, which {problem}", quoted(text)));
    let Mailbox { name, address } = Mailbox::parse(text).map_err(refuse)?;
    Ok(Mailbox { name: name.map(decode_name), address })
}

fn mailboxes(field: &str, texts: &[String]) -> Result<Vec<Mailbox>, Invalid> {
    texts.iter().map(|text| mailbox(field, text)).collect()
}

fn expires_in(text: &str) -> Result<Duration, Invalid> {
    parse_duration(text).map_err(|advice| Invalid::new("expires_in", format!("is {}; {advice}", quoted(text))))
}

/// The tags and the metadata. django-anymail gives them as headers, which no recipient is meant to see.
fn labels(
    tags: Option<Tags>,
    metadata: Option<Box<RawValue>>,
    headers: &mut Headers,
) -> Result<(Vec<String>, Option<String>), Invalid> {
    let more_tags = headers.take_json("X-Tags", |json| serde_json::from_str::<Tags>(json).ok());
    let tags = tags.into_iter().chain(more_tags).flat_map(|tags| tags.0).map(|tag| tag.0).collect();

    let is_object = |json: &str| json.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok();
    let in_header = headers.take_json("X-Metadata", |json| is_object(json).then(|| json.to_owned()));
    // PHP writes an empty object as `[]`.
    let in_field = metadata.map(|json| json.get().to_owned()).filter(|json| json != "[]" && json != "{}");
    if in_field.is_some() && in_header.is_some() {
        return Err(Invalid::new("metadata", "is also given as the header X-Metadata; keep one"));
    }
    Ok((tags, in_field.or(in_header)))
}

impl SendRequest {
    pub fn template_name(&self) -> Option<&str> {
        self.template.as_ref().map(|call| call.id.as_str())
    }

    /// `published` is the template that it names.
    pub fn into_order(mut self, published: Option<&Published>, allowance: &mut Allowance) -> Result<Order, Problem> {
        if let Some((call, published)) = self.template.take().zip(published) {
            if self.html.is_some() || self.text.is_some() {
                return Err(Invalid::new("template", "cannot go with `html` or `text`").into());
            }
            let (template, purpose) = (
                &published.template,
                Purpose::Mail { has_list: self.list.is_some(), has_subject: self.subject.is_some() },
            );
            let Rendered { subject, html, text } = template.render(call.variables.0, purpose, allowance)?;
            (self.html, self.text, self.subject) = (Some(html), text, self.subject.or(subject));
            self.from = self.from.or_else(|| template.main.from.clone());
            self.reply_to = self.reply_to.or_else(|| Some(Addresses(template.main.reply_to.clone())));
        }
        let from = self.from.take().ok_or_else(|| Problem::missing("from"))?;
        let subject = self.subject.take().ok_or_else(|| Problem::missing("subject"))?;
        Ok(Order { template: published.map(|published| published.used), ..self.compose(from, subject)? })
    }

    fn compose(self, from: String, subject: String) -> Result<Order, Invalid> {
        if self.topic_id.is_some() {
            return Err(Invalid::new("topic_id", "is not supported; name the subscription in `list`"));
        }
        let given = |addresses: Option<Addresses>| -> Vec<String> {
            addresses.into_iter().flat_map(|addresses| addresses.0).filter(|address| !address.is_empty()).collect()
        };
        let mut headers = self.headers.unwrap_or_default();
        let (tags, metadata) = labels(self.tags, self.metadata, &mut headers)?;
        let addressing =
            Addressing { to: self.to.0, cc: given(self.cc), bcc: given(self.bcc), reply_to: given(self.reply_to) };
        if addressing.to.is_empty() {
            return Err(Invalid::new("to", "must name at least one address"));
        }
        let files = self.attachments.into_iter().flat_map(|files| files.0).enumerate();
        let draft = Draft {
            from: mailbox("from", &from)?,
            to: mailboxes("to", &addressing.to)?,
            cc: mailboxes("cc", &addressing.cc)?,
            reply_to: mailboxes("reply_to", &addressing.reply_to)?,
            subject: subject.clone(),
            html: self.html,
            text: self.text,
            headers: headers.0,
            attachments: files.map(|(index, file)| file.into_attachment(index)).collect::<Result<_, _>>()?,
        };
        let hidden = mailboxes("bcc", &addressing.bcc)?;
        crate::sending::labels::check_subject(&subject)?;
        Ok(Order {
            from,
            sender: draft.from.address.clone(),
            recipients: draft.to.iter().chain(&draft.cc).chain(&hidden).map(|one| one.address.clone()).collect(),
            addressing,
            subject,
            body: Body::compose(draft)?,
            message_id: None,
            tags,
            metadata,
            list: self.list,
            track: self.track.unwrap_or_default(),
            scheduled_at: self.scheduled_at.map(|time| time.0),
            expires_in: self.expires_in.as_deref().map(expires_in).transpose()?,
            essential: self.essential.unwrap_or(false),
            internal: false,
            template: None,
        })
    }
}
