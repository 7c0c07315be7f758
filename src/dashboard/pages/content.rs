//! What an email says. Its HTML is a stranger's, so it is shown only in a sandbox that can run and fetch nothing:
//! looking at an email never counts as opening it.

use askama::Template;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{Html, IntoResponse};
use encodify::base64::STANDARD;
use lol_html::{RewriteStrSettings, element, rewrite_str};
use mail_parser::MessageParser;
use percent_encoding::percent_decode_str;

use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::Ui;
use crate::error::Error;
use crate::message::{Body, MAX_SIZE};
use crate::net::download::download;
use crate::sending::emails;
use crate::store::emails::EmailWithRecipients;

/// The most that a page shows of a text or a source; the download has it all.
const MOST_SHOWN: usize = 128 * 1024;
const SANDBOX: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; \
    base-uri 'none'; frame-ancestors 'self'; sandbox allow-popups allow-popups-to-escape-sandbox";

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum View {
    Preview,
    Text,
    Source,
}

pub struct Content {
    pub views: Vec<View>,
    pub view: View,
    /// Empty for the preview, which is a page of its own.
    pub text: String,
    pub is_cut: bool,
    /// Each attachment's name and size.
    pub files: Vec<(String, usize)>,
}

#[derive(Template)]
#[template(path = "dashboard/preview.html")]
pub(super) struct PreviewPage {
    pub html: String,
}

/// Does `work` on the body, with a way to make the copy of the recipient that the field `recipient` names. `None` if
/// the body is gone.
async fn with_body<T: Send + 'static>(
    ui: &Ui,
    found: &EmailWithRecipients,
    work: impl FnOnce(&Body, &dyn Fn() -> Vec<u8>) -> T + Send + 'static,
) -> Result<Option<T>> {
    let recipient = found.recipients.get(ui.parsed("recipient")?.unwrap_or(0_usize)).ok_or(Problem::NOT_FOUND)?;
    let (service, email, recipient) = (ui.service.clone(), found.email.clone(), recipient.clone());
    let work = move |body| work(&body, &|| emails::source(&service, &email, &recipient, &body));
    match emails::with_body(&ui.service, &found.email, work).await {
        Err(Error::Purged) => Ok(None),
        done => Ok(Some(done?)),
    }
}

pub async fn read(ui: &Ui, found: &EmailWithRecipients) -> Result<Option<Content>> {
    let wanted: Option<View> = ui.parsed("view")?;
    let read = move |body: &Body, source: &dyn Fn() -> Vec<u8>| {
        let views = [body.html().map(|_| View::Preview), body.text().map(|_| View::Text), Some(View::Source)];
        let views: Vec<View> = views.into_iter().flatten().collect();
        let view = wanted.filter(|view| views.contains(view)).unwrap_or(views[0]);
        let whole = match view {
            View::Preview => String::new(),
            View::Text => body.text().unwrap_or_default().to_owned(),
            View::Source => String::from_utf8_lossy(&source()).into_owned(),
        };
        let text = whole[..whole.floor_char_boundary(MOST_SHOWN)].to_owned();
        let files =
            body.attachments().map(|file| (file.filename.as_ref().unwrap_or(&file.content_type).clone(), file.size));
        Content { views, view, is_cut: text.len() < whole.len(), text, files: files.collect() }
    };
    with_body(ui, found, read).await
}

/// In development this is the inbox: its links are the recipient's own, and a click on one is a real click.
pub async fn preview(ui: Ui) -> Result {
    let (found, is_inbox) = (emails::find(&ui.service, ui.grant, ui.id("email")?).await?, ui.is_dev());
    let html = with_body(&ui, &found, move |body, source| {
        let (parser, source) = (MessageParser::new(), is_inbox.then(source));
        let received = source.as_ref().and_then(|source| parser.parse(source));
        let html = received.as_ref().and_then(|received| received.body_html(0));
        defused(html.as_deref().or(body.html()).unwrap_or_default(), Some(body), is_inbox)
    });
    let page = PreviewPage { html: html.await?.ok_or(Problem::NOT_FOUND)? }.render().map_err(Error::ours)?;
    Ok(([(CONTENT_SECURITY_POLICY, SANDBOX)], Html(page)).into_response())
}

/// The sandbox is the defence. This takes out what it would only block noisily, and what it cannot: the connections
/// that a browser opens ahead of need. Attached images are put in, since a sandboxed page has no cookie to fetch them.
pub(super) fn defused(html: &str, body: Option<&Body>, with_links: bool) -> String {
    let mut room = MAX_SIZE;
    let mut inline = |source: String| {
        let id = percent_decode_str(source.strip_prefix("cid:")?).decode_utf8_lossy();
        let file = body?.attachments().find(|file| file.content_id.as_deref() == Some(&id))?;
        room = room.checked_sub(file.size)?;
        Some(format!("data:{};base64,{}", file.content_type, STANDARD.encode(file.content())))
    };
    let settings = RewriteStrSettings::new()
        .with_strict(false)
        .append_element_content_handler(element!("script, link, meta, base, iframe, frame, object, embed", |active| {
            active.remove();
            Ok(())
        }))
        .append_element_content_handler(element!("[src], [srcset], [background]", |image| {
            let source = image.get_attribute("src");
            for name in ["src", "srcset", "background"] {
                image.remove_attribute(name);
            }
            let kept =
                source.and_then(|source| if source.starts_with("data:") { Some(source) } else { inline(source) });
            Ok(kept.map_or(Ok(()), |kept| image.set_attribute("src", &kept))?)
        }))
        .append_element_content_handler(element!("a[href], area[href]", |link| {
            let target = link.get_attribute("href").unwrap_or_default();
            if with_links && ["http:", "https:", "mailto:"].iter().any(|scheme| target.trim_start().starts_with(scheme))
            {
                link.set_attribute("target", "_blank")?;
                return Ok(link.set_attribute("rel", "noopener noreferrer")?);
            }
            link.set_attribute("title", &target)?;
            link.remove_attribute("target");
            Ok(link.set_attribute("href", "#!")?)
        }));
    rewrite_str(html, settings).unwrap_or_default()
}

pub async fn download_source(ui: Ui) -> Result {
    let found = emails::find(&ui.service, ui.grant, ui.id("email")?).await?;
    let source = with_body(&ui, &found, |_, source| source()).await?.ok_or(Problem::NOT_FOUND)?;
    Ok(download(&format!("{}.eml", found.email.id), source))
}

pub async fn download_file(ui: Ui) -> Result {
    let (found, index) = (emails::find(&ui.service, ui.grant, ui.id("email")?).await?, ui.id::<usize>("file")?);
    let (name, content) = emails::attachment(&ui.service, &found.email, index).await?;
    Ok(download(&name, content))
}
