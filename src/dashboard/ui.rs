//! A signed-in member in one of their projects. Having a [`Ui`] is the proof of both, and that they may manage it.

use std::ops::{Deref, DerefMut};

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect};
use serde::{Deserialize, Serialize};
use synapsea_core::event::EventType;
use synapsea_core::id::ProjectId;

use super::ROOT;
use super::language::Phrase;
use super::problem::{Problem, Result};
use super::visitor::Visitor;
use crate::accounts::projects;
use crate::error::Error;
use crate::grant::{Action, Grant};
use crate::store::members::{Member, Session};
use crate::store::projects::{DEFAULT_PROJECT, Project};
use crate::store::routes::DEFAULT_ROUTE;
use crate::store::{Database, Store};

pub struct Ui {
    visitor: Visitor,
    /// With their role in this project.
    pub member: Member,
    pub grant: Grant,
    pub project: Project,
    /// For the menu: those that the member may open, or for an owner the first of them.
    pub projects: Vec<Project>,
    /// The project's own path.
    pub base: String,
    pub notice: Notice,
}

/// For the few pages that are open to support too.
pub struct AnyRole(pub Ui);

/// For the pages about the whole installation, so that others are refused before their form is read.
pub struct Owner(pub Ui);

/// What an action has to say on the page that follows it. It waits in the session, encrypted, and is shown once.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    pub text: String,
    /// A new signing secret, key or link.
    pub secret: Option<String>,
    /// With a secret, the key of the phrase in place of `text`, since the language may be switched meanwhile.
    pub title: String,
    pub lines: Vec<String>,
    /// With a secret: how it waited. The form that reloads the page in another language hands it back.
    #[serde(skip)]
    pub sealed: Option<String>,
}

impl From<Phrase> for Notice {
    fn from(phrase: Phrase) -> Self {
        Self { text: phrase.to_string(), ..Self::default() }
    }
}

impl Notice {
    pub fn revealing(title: &str, secret: impl Into<String>) -> Self {
        Self { secret: Some(secret.into()), title: title.to_owned(), ..Self::default() }
    }
}

pub fn render(page: &impl Template) -> Result {
    Ok(Html(page.render().map_err(Error::ours)?).into_response())
}

impl Visitor {
    pub fn store(&self) -> &Store {
        &self.service.store
    }

    pub fn database(&self) -> &Database {
        &self.service.store.database
    }

    pub async fn session(&self) -> Result<Session> {
        self.database().session(&self.token).await?.ok_or(Problem::SIGNED_OUT)
    }

    /// The notice that was left for this very page.
    async fn take_notice(&self, session: &Session) -> Result<Notice> {
        let Some(sealed) = &session.sealed_notice else { return Ok(Notice::default()) };
        let json = self.store().keyring.open(session.member.id.0, sealed).unwrap_or_default();
        match serde_json::from_slice::<(String, Notice)>(&json) {
            Ok((path, notice))
                if path == self.uri.path() && self.database().take_notice(&self.token, sealed).await? =>
            {
                let sealed = notice.secret.as_ref().map(|_| data_encoding::BASE64URL_NOPAD.encode(sealed));
                Ok(Notice { sealed, ..notice })
            }
            _ => Ok(Notice::default()),
        }
    }
}

impl Ui {
    pub fn is_owner(&self) -> bool {
        self.grant.allows(Action::Administer)
    }

    pub fn may_manage(&self) -> bool {
        self.grant.allows(Action::Manage)
    }

    /// Someone who has only the project that came with the installation need not know of projects.
    pub fn uses_projects(&self) -> bool {
        self.projects.len() > 1 || self.project.name != DEFAULT_PROJECT
    }

    pub fn offers_event(&self, kind: &EventType) -> bool {
        *kind != EventType::ProjectUpdated || self.uses_projects()
    }

    pub fn has_several_routes(&self) -> bool {
        self.service.routing().routes.len() > 1
    }

    /// All mail goes through the relay of the settings, which is then not called a route.
    pub fn has_only_a_relay(&self) -> bool {
        matches!(&self.service.routing().routes[..], [only] if only.relay.is_some())
    }

    /// Someone who only sends directly need not know of routes.
    pub fn uses_routes(&self) -> bool {
        let routing = self.service.routing();
        routing
            .routes
            .iter()
            .any(|route| !route.is_default() || route.relay.is_some() || route.settings != Default::default())
    }

    /// The navigation: each section with its path.
    pub fn sections(&self) -> impl Iterator<Item = (&'static str, String)> {
        let is_shown = |name: &&str| match *name {
            "emails" | "stop-list" => true,
            "routes" => self.is_owner() && (self.uses_routes() || self.section() == "routes"),
            _ => self.may_manage(),
        };
        let path_of = |name| match name {
            "overview" => self.base.clone(),
            "routes" if self.has_only_a_relay() => format!("{}/routes/{DEFAULT_ROUTE}", self.base),
            _ => format!("{}/{name}", self.base),
        };
        let all = [
            "overview",
            "emails",
            "templates",
            "statistics",
            "webhooks",
            "domains",
            "stop-list",
            "routes",
            "keys",
            "settings",
        ];
        all.into_iter().filter(is_shown).map(move |name| (name, path_of(name)))
    }

    /// The part of the navigation that this page belongs to.
    pub fn section(&self) -> &str {
        match self.uri.path().split('/').nth(3) {
            None => "overview",
            Some("deliveries") => "webhooks",
            Some(section) => section,
        }
    }

    /// Ends an action: goes to a page of this project, which shows the notice.
    pub async fn done(&self, page: &str, notice: impl Into<Notice>) -> Result {
        let mut target = format!("{}{page}", self.base);
        // A list keeps its search and its page.
        if let Some(referrer) = self.referrer.as_ref().filter(|referrer| referrer.path() == target) {
            target.extend(referrer.query().map(|query| format!("?{query}")));
        }
        self.leave_notice(&self.token, &target, notice.into()).await?;
        Ok(Redirect::to(&target).into_response())
    }

    pub async fn leave_notice(&self, session: &str, target: &str, notice: Notice) -> Result<()> {
        let path = target.split_once('?').map_or(target, |(path, _)| path);
        let json = serde_json::to_vec(&(path, notice)).map_err(Error::ours)?;
        let sealed = self.store().keyring.seal(self.member.id.0, &json).map_err(Error::ours)?;
        Ok(self.database().leave_notice(session, &sealed).await?)
    }
}

impl Deref for Ui {
    type Target = Visitor;

    fn deref(&self) -> &Visitor {
        &self.visitor
    }
}

impl DerefMut for Ui {
    fn deref_mut(&mut self) -> &mut Visitor {
        &mut self.visitor
    }
}

impl<S: Sync> FromRequestParts<S> for Ui {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self> {
        let AnyRole(ui) = AnyRole::from_request_parts(request, state).await?;
        ui.grant.may(Action::Manage)?;
        Ok(ui)
    }
}

impl<S: Sync> FromRequestParts<S> for AnyRole {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self> {
        let visitor = Visitor::from_request_parts(request, state).await?;
        let (session, database) = (visitor.session().await?, visitor.database());
        let id: ProjectId = visitor.id("project")?;
        let role = database.role_in(&session.member, id).await?.ok_or(Problem::NOT_FOUND)?;
        let grant = Grant::of_member(session.member.id, role, id);
        let (project, projects) =
            (projects::find(database, grant).await?, projects::open_to(database, &session.member).await?);
        let is_seen = request.method == Method::GET && !visitor.is_script;
        let notice = if is_seen { visitor.take_notice(&session).await? } else { Notice::default() };
        let member = Member { role, ..session.member };
        Ok(Self(Ui { visitor, member, grant, project, projects, base: format!("{ROOT}/{id}"), notice }))
    }
}

impl<S: Sync> FromRequestParts<S> for Owner {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self> {
        let AnyRole(ui) = AnyRole::from_request_parts(request, state).await?;
        ui.grant.may(Action::Administer)?;
        Ok(Self(ui))
    }
}
