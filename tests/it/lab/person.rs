//! Someone at the dashboard.

use parking_lot::Mutex;
use synapsea::dashboard::{Entrance, entrance};
use url::form_urlencoded::Serializer;

use super::api::{Api, Response};
use super::eventually;
use super::node::Node;

pub const OWNER: &str = "owner@shop.test";
/// Text that breaks a page unless it is escaped.
pub const MARKUP: &str = r#""><script>alert(1)</script>"#;
pub const PASSWORD: &str = "correct horse battery";

/// A browser without a script. It keeps its cookies, and checks every page that it gets.
pub struct Person {
    pub api: Api,
    pub cookies: Mutex<Vec<String>>,
    /// Of their first project.
    pub base: String,
}

/// The text between the first `start` and the `end` that follows.
pub fn between<'a>(page: &'a str, start: &str, end: &str) -> &'a str {
    let rest = page.split_once(start).unwrap_or_else(|| panic!("no {start} in {page}")).1;
    rest.split_once(end).unwrap().0
}

pub fn location(response: &Response) -> &str {
    response.headers.get("location").unwrap_or_else(|| panic!("not a redirect: {response:?}")).to_str().unwrap()
}

/// The secret, key or link that a page shows once.
pub fn revealed(page: &str) -> &str {
    between(between(page, r#"class="secret">"#, "<button"), "<code>", "</code>")
}

pub async fn first_run_link(node: &Node) -> String {
    let Entrance::FirstRun(path) = entrance(&node.app.service).await.unwrap() else { panic!("not a first run") };
    path
}

impl Person {
    pub fn stranger(api: &Api) -> Self {
        Self { api: api.clone(), cookies: Mutex::default(), base: String::new() }
    }

    pub async fn owner(node: &Node) -> Self {
        Self::joining(node, &first_run_link(node).await, OWNER).await
    }

    pub async fn developer(node: &Node) -> Self {
        let Entrance::Developer(link) = entrance(&node.app.service).await.unwrap() else {
            panic!("not in development")
        };
        let developer = Self::stranger(node);
        assert_eq!(developer.get(&format!("{link}0")).await.status, 404);
        developer.get(&link).await;
        developer.at_home().await
    }

    pub async fn joining(api: &Api, link: &str, email: &str) -> Self {
        let person = Self::stranger(api);
        let joined = person.post(link, &[("email", email), ("password", PASSWORD)]).await;
        assert_eq!(joined.status, 303, "{}", joined.text());
        person.at_home().await
    }

    /// The same browser in the project with this id.
    pub fn in_project(&self, id: &str) -> Self {
        Self {
            api: self.api.clone(),
            cookies: Mutex::new(self.cookies.lock().clone()),
            base: format!("/dashboard/{id}"),
        }
    }

    pub async fn at_home(self) -> Self {
        Self { base: location(&self.get("/dashboard").await).to_owned(), ..self }
    }

    /// A new link into this person's project.
    pub async fn invite(&self, role: &str) -> String {
        let page = self.act("/settings/invitations", &[("role", role)]).await;
        revealed(&page).parse::<url::Url>().unwrap().path().to_owned()
    }

    pub async fn sign_in(&self, email: &str, password: &str) -> Response {
        self.post("/dashboard/sign-in", &[("email", email), ("password", password)]).await
    }

    pub async fn is_signed_in(&self) -> bool {
        !location(&self.get("/dashboard").await).contains("sign-in")
    }

    pub async fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: String) -> Response {
        let cookies = self.cookies.lock().join("; ");
        let response = self.api.fetch(method, path, &[&[("cookie", &*cookies)], headers].concat(), body).await;
        for line in response.headers.get_all("set-cookie") {
            self.cookies.lock().insert(0, line.to_str().unwrap().split(';').next().unwrap().to_owned());
        }
        if response.headers.get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
            let page = response.text();
            assert!(!page.contains('⟦'), "{path} lacks the phrase {}", between(&page, "⟦", "⟧"));
            assert!(!page.contains("<script>"), "{path} lets markup through");
            assert!(response.headers["content-security-policy"].to_str().unwrap().starts_with("default-src"));
        }
        response
    }

    pub async fn get(&self, path: &str) -> Response {
        self.request("GET", path, &[], String::new()).await
    }

    pub async fn csrf(&self) -> String {
        // Even the page that says "not found" has a form, for the language.
        between(&self.get("/dashboard/no/page").await.text(), r#"name="csrf" value=""#, "\"").to_owned()
    }

    pub async fn post_with(&self, path: &str, headers: &[(&str, &str)], fields: &[(&str, &str)]) -> Response {
        let csrf = self.csrf().await;
        let form = Serializer::new(String::new()).extend_pairs(fields).append_pair("csrf", &csrf).finish();
        self.request("POST", path, &[&[("content-type", "application/x-www-form-urlencoded")], headers].concat(), form)
            .await
    }

    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Response {
        self.post_with(path, &[], fields).await
    }

    /// A page of their project.
    pub async fn page(&self, path: &str) -> String {
        let response = self.get(&format!("{}{path}", self.base)).await;
        assert_eq!(response.status, 200, "{path}: {}", response.text());
        response.text()
    }

    pub async fn wait_for(&self, path: &str, words: &str) -> String {
        eventually(&format!("{words} on {path}"), async || {
            Some(self.page(path).await).filter(|page| page.contains(words))
        })
        .await
    }

    /// Sends a form of their project, and gives the page that it leads to.
    pub async fn act(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let response = self.post(&format!("{}{path}", self.base), fields).await;
        self.get(location(&response)).await.text()
    }

    /// Sends a form as the page's script does, and gives the words of its refusal.
    pub async fn refusal(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let response = self.post_with(&format!("{}{path}", self.base), &[("x-requested-with", "fetch")], fields).await;
        assert_eq!(response.status, 422, "{path}: {}", response.text());
        response.text()
    }
}
