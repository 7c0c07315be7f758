//! A project's templates. An edit changes only the draft, and the published version goes on until the next publishing.

mod assembly;
pub mod starters;

use serde_json::{Map, Value};
use synapsea_core::address::Mailbox;
use synapsea_core::id::{TemplateId, VersionId};

pub use self::assembly::published;
use crate::error::{Error, Result, quoted};
use crate::fair::Flow;
use crate::grant::{Action, Grant};
use crate::message::plain_text;
use crate::message::template::{Allowance, Content, Place, Purpose, Variable};
use crate::service::Service;
use crate::store::templates::{MAX_TEMPLATES, Obstacle, Summary, Template};

const MAX_NAME: usize = 100;
pub const NOTHING_TO_PUBLISH: &str = "is empty, so there is nothing to publish";
const MAX_SAMPLES: usize = 64 << 10;
/// How often a change is made again after another has overtaken it.
const TRIES: usize = 5;

/// What is `None` stays as it is.
#[derive(Default, Clone)]
pub struct Changes {
    /// The change is refused unless the template still has this one.
    pub revision: Option<i64>,
    pub name: Option<String>,
    pub alias: Option<Option<String>>,
    pub from: Option<Option<String>>,
    pub reply_to: Option<Vec<String>>,
    pub subject: Option<Option<String>>,
    pub html: Option<String>,
    pub text: Option<Option<String>>,
    pub variables: Option<Vec<Variable>>,
    pub samples: Option<Map<String, Value>>,
}

impl Changes {
    fn to(content: Content) -> Self {
        let Content { from, reply_to, subject, html, text, variables } = content;
        let (from, reply_to, subject) = (Some(from), Some(reply_to), Some(subject));
        Self {
            from,
            reply_to,
            subject,
            html: Some(html),
            text: Some(text),
            variables: Some(variables),
            ..Self::default()
        }
    }

    pub fn applied_to(self, Template { summary, samples, draft }: Template) -> Template {
        Template {
            summary: Summary {
                name: self.name.map_or(summary.name, |name| name.trim().to_owned()),
                alias: self.alias.unwrap_or(summary.alias),
                ..summary
            },
            samples: self.samples.unwrap_or(samples),
            draft: Content {
                from: self.from.unwrap_or(draft.from),
                reply_to: self.reply_to.unwrap_or(draft.reply_to),
                subject: self.subject.unwrap_or(draft.subject),
                html: self.html.unwrap_or(draft.html),
                text: self.text.unwrap_or(draft.text),
                variables: self.variables.unwrap_or(draft.variables),
            },
        }
    }
}

impl From<Obstacle> for Error {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Overtaken => Self::Overtaken,
            Obstacle::AliasTaken => Self::AliasTaken,
            Obstacle::IncludedBy(name) => Self::IncludedBy(name),
            Obstacle::TooMany => {
                Self::Conflict(format!("a project can have {MAX_TEMPLATES} templates; remove one first"))
            }
        }
    }
}

async fn check(service: &Service, Template { summary, samples, draft }: &Template) -> Result<()> {
    if !(1..=MAX_NAME).contains(&summary.name.chars().count()) || summary.name.contains(char::is_control) {
        return Err(Error::invalid("name", format!("must be one line of 1 to {MAX_NAME} characters")));
    }
    if let Some(alias) = &summary.alias {
        let is_plain = alias.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
        let is_a_word = alias.starts_with(char::is_alphanumeric) && alias.chars().count() <= MAX_NAME;
        if !is_plain || !is_a_word || alias.parse::<TemplateId>().is_ok() {
            return Err(Error::invalid(
                "alias",
                "must be letters, digits, dots, hyphens and underscores, such as order-receipt",
            ));
        }
    }
    let addresses =
        draft.from.iter().map(|from| ("from", from)).chain(draft.reply_to.iter().map(|to| ("reply_to", to)));
    for (field, text) in addresses {
        Mailbox::parse(text)
            .map_err(|problem| Error::invalid(field, format!("has {}, which {problem}", quoted(text))))?;
    }
    if serde_json::to_string(samples).map_err(Error::ours)?.len() > MAX_SAMPLES {
        return Err(Error::invalid("samples", format!("may take {} KB", MAX_SAMPLES >> 10)));
    }
    assembly::compile(service, summary.project, draft.clone()).await?;
    Ok(())
}

pub async fn list(service: &Service, grant: Grant) -> Result<Vec<Summary>> {
    Ok(service.store.database.templates(grant.may(Action::Manage)?).await?)
}

/// `name` is an id or an alias, here and below.
pub async fn find(service: &Service, grant: Grant, name: &str) -> Result<Template> {
    service.store.database.template(grant.may(Action::Manage)?, name).await?.ok_or(Error::NotFound("template"))
}

pub async fn create(service: &Service, grant: Grant, changes: Changes) -> Result<TemplateId> {
    let (project, id) = (grant.may(Action::Manage)?, TemplateId(service.store.database.new_id()));
    let (name, revision) = (String::new(), id.0);
    let summary = Summary { id, project, name, alias: None, revision, version: None, has_unpublished_changes: true };
    let template = changes.applied_to(Template { summary, samples: Map::new(), draft: Content::default() });
    check(service, &template).await?;
    service.store.add_template(grant.actor, &template).await??;
    Ok(id)
}

/// Two changes at once, to different fields, both take effect.
pub async fn change(service: &Service, grant: Grant, name: &str, changes: Changes) -> Result<Summary> {
    for _ in 0..TRIES {
        let before = find(service, grant, name).await?;
        if changes.revision.is_some_and(|revision| revision != before.summary.revision) {
            break;
        }
        let mut after = changes.clone().applied_to(before.clone());
        after.summary.revision = service.store.database.new_id();
        check(service, &after).await?;
        match service.store.change_template(grant.actor, &before, &after).await? {
            Err(Obstacle::Overtaken) => {}
            written => return Ok(written.map(|()| after.summary)?),
        }
    }
    Err(Error::Overtaken)
}

/// With `revision`, only the draft that has it.
pub async fn publish(service: &Service, grant: Grant, name: &str, revision: Option<i64>) -> Result<TemplateId> {
    let Template { summary, draft, .. } = find(service, grant, name).await?;
    if revision.is_some_and(|revision| revision != summary.revision) {
        return Err(Error::Overtaken);
    }
    if draft.html.trim().is_empty() && draft.text.is_none() {
        return Err(Error::invalid("html", NOTHING_TO_PUBLISH));
    }
    if summary.has_unpublished_changes {
        let assembled = assembly::assemble(service, &summary, draft).await?;
        let partials: Vec<&str> = assembled.main.partials.iter().map(String::as_str).collect();
        service.store.publish_template(grant.actor, &summary, &partials).await??;
    }
    Ok(summary.id)
}

/// The copy is a draft, and has no alias.
pub async fn duplicate(service: &Service, grant: Grant, name: &str) -> Result<TemplateId> {
    let Template { summary, samples, draft } = find(service, grant, name).await?;
    let name = format!("{} (2)", summary.name.chars().take(MAX_NAME - 4).collect::<String>());
    create(service, grant, Changes { name: Some(name), samples: Some(samples), ..Changes::to(draft) }).await
}

pub async fn remove(service: &Service, grant: Grant, name: &str) -> Result<TemplateId> {
    let template = find(service, grant, name).await?.summary;
    service.store.remove_template(grant.actor, &template).await??;
    Ok(template.id)
}

/// Newest first. `template` has come from [`find`].
pub async fn versions(service: &Service, template: &Summary) -> Result<Vec<VersionId>> {
    Ok(service.store.database.template_versions(template).await?)
}

pub async fn version(service: &Service, template: &Summary, id: VersionId) -> Result<Content> {
    service.store.database.template_version(template, id).await?.ok_or(Error::NotFound("version"))
}

/// Puts an earlier version in the place of the draft.
pub async fn restore(
    service: &Service,
    grant: Grant,
    name: &str,
    id: VersionId,
    revision: Option<i64>,
) -> Result<TemplateId> {
    let content = version(service, &find(service, grant, name).await?.summary, id).await?;
    Ok(change(service, grant, name, Changes { revision, ..Changes::to(content) }).await?.id)
}

pub struct Preview {
    pub subject: Option<String>,
    pub html: String,
    pub text: String,
    /// The variables that stand in the HTML without being escaped.
    pub unescaped: Vec<(String, Place)>,
}

/// Renders the draft of a template that has come from [`find`], and may have been changed since.
pub async fn preview(
    service: &Service,
    template: &Template,
    values: Map<String, Value>,
    shows_missing: bool,
) -> Result<Preview> {
    let assembled = assembly::assemble(service, &template.summary, template.draft.clone()).await?;
    let render = move || {
        let rendered = assembled.render(values, Purpose::Preview { shows_missing }, &mut Allowance::default())?;
        let text = rendered.text.map_or_else(|| plain_text::from_html(&rendered.html), Ok)?;
        Ok(Preview { subject: rendered.subject, html: rendered.html, text, unescaped: assembled.main.unescaped })
    };
    service.compute(Flow::urgent(template.summary.project), render).await?
}
