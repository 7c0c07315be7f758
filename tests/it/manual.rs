//! The manual keeps up with the product.

use std::fs;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use synapsea::config::Config;
use synapsea_core::event::EventTypes;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn page(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

#[test]
fn every_setting_and_event_type_is_documented() {
    let settings = page("docs/configuration.md");
    for variable in Config::command().get_arguments().filter_map(|flag| flag.get_env()?.to_str()) {
        assert!(settings.contains(&format!("`{}`", variable.trim_start_matches("SYNAPSEA_"))), "{variable}");
    }
    for guide in ["docs/webhooks.md", "docs/webhooks.ru.md"] {
        for kind in EventTypes::ALL.iter() {
            assert!(page(guide).contains(&format!("| `{kind}`")), "{kind} in {guide}");
        }
    }
}

fn anchors(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap().to_lowercase();
    let headings = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let is_left_out = |letter: char| !letter.is_alphanumeric() && letter != '-';
    headings.map(|heading| heading.replace(' ', "-").replace(is_left_out, "")).collect()
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let files = ["", "docs", "examples"].into_iter().flat_map(|folder| fs::read_dir(path(folder)).unwrap());
    for file in files.map(|entry| entry.unwrap().path()).filter(|file| file.extension().is_some_and(|end| end == "md"))
    {
        let text = fs::read_to_string(&file).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (name, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if name.is_empty() { file.clone() } else { file.with_file_name(name) };
            let is_there = if anchor.is_empty() { target.exists() } else { anchors(&target).contains(&anchor.into()) };
            assert!(is_there, "{link} in {}", file.display());
        }
    }
}

/// The committed copy makes each change of the API show in a review.
#[test]
fn the_openapi_document_is_the_committed_one() {
    let document = synapsea::api::openapi().to_pretty_json().unwrap() + "\n";
    if std::env::var_os("SYNAPSEA_WRITE_OPENAPI").is_some() {
        fs::write(path("docs/openapi.json"), &document).unwrap();
    }
    assert!(page("docs/openapi.json") == document, "the API has changed; run this test with SYNAPSEA_WRITE_OPENAPI=1");
}
