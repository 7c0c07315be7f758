//! Making a template ready to render: compiling it, and the published ones that it includes.

use std::collections::BTreeMap;
use std::sync::Arc;

use synapsea_core::id::ProjectId;

use crate::error::{Error, Result, quoted};
use crate::fair::Flow;
use crate::grant::{Action, Grant};
use crate::message::template::limits::MAX_PARTIALS;
use crate::message::template::{Assembled, Cause, Compiled, Content};
use crate::service::Service;
use crate::store::emails::TemplateUse;
use crate::store::templates::Summary;
use crate::template_cache::Published;

pub(super) async fn compile(service: &Service, project: ProjectId, content: Content) -> Result<Compiled> {
    Ok(service.compute(Flow::urgent(project), move || Compiled::new(&content)).await??)
}

async fn published_content(service: &Service, template: &Summary) -> Result<Option<Content>> {
    let Some(version) = template.version else { return Ok(None) };
    Ok(service.store.database.template_version(template, version).await?)
}

/// `content` is the template's draft, or one of its versions.
pub async fn assemble(service: &Service, template: &Summary, content: Content) -> Result<Assembled> {
    let (project, mut partials) = (template.project, BTreeMap::new());
    let main = compile(service, project, content).await?;
    let mut wanted: Vec<String> = main.partials.iter().cloned().collect();
    while let Some(alias) = wanted.pop() {
        if partials.contains_key(&alias) {
            continue;
        }
        if partials.len() == MAX_PARTIALS {
            return Err(Cause::TooManyPartials.of("").into());
        }
        if template.alias.as_ref() == Some(&alias) {
            return Err(Cause::IncludesItself.of(&alias).into());
        }
        let found = service.store.database.template_summary(project, &alias).await?;
        let content = match found.filter(|found| found.alias.as_ref() == Some(&alias)) {
            Some(found) => published_content(service, &found).await?,
            None => None,
        };
        let partial = compile(service, project, content.ok_or_else(|| Cause::NoSuchPartial.of(&alias))?).await?;
        wanted.extend(partial.partials.iter().cloned());
        partials.insert(alias, partial);
    }
    Ok(Assembled { main, partials })
}

/// The version that is sent, of the template with this id or alias.
pub async fn published(service: &Service, grant: Grant, name: &str) -> Result<Arc<Published>> {
    let (project, cache) = (grant.may(Action::Send)?, &service.templates);
    let key = (project, service.store.directory().templates_generation(project), name.to_owned());
    if let Some(known) = cache.entries.get(&key) {
        return Ok(known);
    }
    let refuse = |problem| Error::invalid("template.id", format!("is {}, {problem}", quoted(name)));
    let template = service.store.database.template_summary(project, name).await?;
    let template = template.ok_or_else(|| refuse("and no template of this project has that id or alias"))?;
    let (version, content) = template
        .version
        .zip(published_content(service, &template).await?)
        .ok_or_else(|| refuse("which is a draft; publish it"))?;

    let _turn = cache.filling.get_with(project, Arc::default).lock_owned().await;
    if let Some(known) = cache.entries.get(&key) {
        return Ok(known);
    }
    let used = TemplateUse { template: template.id, version };
    let published = Arc::new(Published { used, template: assemble(service, &template, content).await? });
    cache.entries.insert(key, published.clone());
    Ok(published)
}
