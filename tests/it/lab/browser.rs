//! Debian's Chromium, driven over WebDriver. Elements are named by CSS selectors, and every step waits for its own.

use std::os::unix::process::CommandExt;
use std::process::Command;

use bytes::Bytes;
use rustix::process::{Signal, geteuid};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::api::{Api, text};
use super::eventually;
use super::person::Person;
use super::process::{Running, free_port};

/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: Api,
    driver: Running,
    profile: TempDir,
}

impl Browser {
    pub async fn start(language: &str, zone: &str) -> Self {
        let (port, profile) = (free_port(), TempDir::new().unwrap());
        let mut command = Command::new("chromedriver");
        let driver = Running::spawn(command.arg(format!("--port={port}")).env("TZ", zone).process_group(0));
        let session = Api::new(format!("http://127.0.0.1:{port}"), String::new());
        eventually("chromedriver", async || session.try_fetch("GET", "/status", &[], Bytes::new()).await).await;
        let mut browser = Self { session, driver, profile };

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --window-size=1280,1000";
        let mut flags: Vec<String> = flags.split(' ').map(Into::into).collect();
        flags.push(format!("--user-data-dir={}", browser.profile.path().display()));
        flags.push(format!("--accept-lang={language}"));
        flags.extend(geteuid().is_root().then(|| "--no-sandbox".into()));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let made = browser.ask("POST", "/session", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.session.url += &format!("/session/{}", text(&made["sessionId"]));
        browser
    }

    pub async fn signed_in(person: &Person, language: &str) -> Self {
        let browser = Self::start(language, "UTC").await;
        browser.open(&format!("{}/dashboard/sign-in", person.api.url)).await;
        let cookie = person.cookies.lock()[0].clone();
        let (name, value) = cookie.split_once('=').unwrap();
        browser
            .ask("POST", "/cookie", json!({"cookie": {"name": name, "value": value, "path": "/dashboard"}}))
            .await
            .unwrap();
        browser
    }

    async fn ask(&self, method: &str, path: &str, body: Value) -> Result<Value, Value> {
        let body = if method == "GET" { String::new() } else { body.to_string() };
        let response = self.session.fetch(method, path, &[], body).await;
        let value = response.json()["value"].take();
        if response.status == 200 { Ok(value) } else { Err(value) }
    }

    /// Tries until it works: the page may be loading, and a live region may replace the element at any moment.
    async fn on(&self, selector: &str, action: &str, body: Value) {
        eventually(&format!("{action} on {selector}"), async || {
            let found = self.ask("POST", "/element", json!({"using": "css selector", "value": selector})).await.ok()?;
            self.ask("POST", &format!("/element/{}/{action}", text(&found[ELEMENT])), body.clone()).await.ok()
        })
        .await;
    }

    pub async fn open(&self, url: &str) {
        self.ask("POST", "/url", json!({"url": url})).await.unwrap();
    }

    pub async fn click(&self, selector: &str) {
        self.on(selector, "click", json!({})).await;
    }

    /// Into a file field, this types a path.
    pub async fn type_into(&self, selector: &str, keys: &str) {
        self.on(selector, "value", json!({"text": keys})).await;
    }

    /// What a script returns, once its promise is settled.
    pub async fn run(&self, script: &str) -> Value {
        self.ask("POST", "/execute/sync", json!({"script": script, "args": []})).await.unwrap()
    }

    /// Waits for an element that shows `words`, and gives all its text.
    pub async fn see(&self, selector: &str, words: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText)
            .find((text) => text.includes(arguments[1]))";
        eventually(&format!("{words:?} in {selector}"), async || {
            let found = self.ask("POST", "/execute/sync", json!({"script": script, "args": [selector, words]})).await;
            found.ok()?.as_str().map(str::to_owned)
        })
        .await
    }

    async fn devtools(&self, command: &str, params: Value) {
        self.ask("POST", "/goog/cdp/execute", json!({"cmd": command, "params": params})).await.unwrap();
    }

    pub async fn set_width(&self, pixels: u32) {
        let screen = json!({"width": pixels, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen).await;
    }

    /// Into the file that `SYNAPSEA_TEST_SCREENSHOTS` gives the start of, if it is set.
    pub async fn photograph(&self, name: &str) {
        let Ok(start) = std::env::var("SYNAPSEA_TEST_SCREENSHOTS") else { return };
        let picture = self.ask("GET", "/screenshot", Value::Null).await.unwrap();
        let png = data_encoding::BASE64.decode(text(&picture).as_bytes()).unwrap();
        std::fs::write(format!("{start}{name}.png"), png).unwrap();
    }

    pub async fn clipboard(&self) -> String {
        let permission = json!({"descriptor": {"name": "clipboard-read"}, "state": "granted"});
        self.ask("POST", "/permissions", permission).await.unwrap();
        text(&self.run("return navigator.clipboard.readText()").await).to_owned()
    }

    /// The console's errors since the last call.
    pub async fn errors(&self) -> Vec<String> {
        let log = self.ask("POST", "/se/log", json!({"type": "browser"})).await.unwrap();
        let errors = log.as_array().unwrap().iter().filter(|entry| entry["level"] == "SEVERE");
        errors.map(|entry| text(&entry["message"]).to_owned()).collect()
    }
}

/// The browser is in the driver's process group, so it ends even when a test fails.
impl Drop for Browser {
    fn drop(&mut self) {
        self.driver.signal_group(Signal::KILL);
    }
}
