//! Fails on any missing translation: a phrase, a variable or a plural form.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use strum::{IntoEnumIterator, VariantNames};
use synapsea_core::event::EventType;
use synapsea_core::hosted::HostedRelay;
use synapsea_core::import::Skip;
use synapsea_core::machine::Machine;
use synapsea_core::measure::Measure;
use synapsea_core::progress::Status;
use synapsea_core::verdict::{Reason, Verdict};

use super::*;
use crate::dashboard::pages::content::View;
use crate::dashboard::pages::overview::Period;
use crate::dashboard::pages::routes::Standing;
use crate::dashboard::pages::webhooks::Condition;
use crate::dashboard::visitor::Theme;
use crate::message::template::Cause;
use crate::net::records;
use crate::net::request_fault::RequestFault;
use crate::store::audit::Change;
use crate::store::controls::PauseReason;
use crate::store::deliveries::DeliveryStatus;
use crate::store::itinerary::DetourCause;
use crate::store::members::Role;
use crate::store::suppressions::Origin;
use crate::templates::starters::Starter;

/// Each key with its text.
fn phrases(language: Language) -> BTreeMap<&'static str, String> {
    assert!(FluentResource::try_new(language.source().to_owned()).is_ok(), "{language} does not parse");
    let (mut phrases, mut key) = (BTreeMap::<&str, String>::new(), "");
    for line in language.source().lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if !line.starts_with(' ') {
            key = line.split(' ').next().unwrap();
            assert!(!phrases.contains_key(key), "{language} has {key} twice");
        }
        phrases.entry(key).or_default().push_str(line.trim_start_matches(key));
    }
    phrases
}

/// The text of the dashboard's code and templates.
fn sources() -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = [
        "src/dashboard",
        "src/dashboard/access",
        "src/dashboard/language",
        "src/dashboard/pages",
        "templates/dashboard",
    ];
    let files = folders.into_iter().flat_map(|folder| std::fs::read_dir(root.join(folder)).unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|path| !path.ends_with("tests.rs"))
        .filter_map(|path| std::fs::read_to_string(path).ok())
        .collect()
}

#[test]
fn the_languages_have_the_same_phrases_with_the_same_variables() {
    let (english, russian) = (phrases(Language::English), phrases(Language::Russian));
    assert_eq!(Vec::from_iter(english.keys()), Vec::from_iter(russian.keys()));
    let variables = |text: &str| -> BTreeSet<String> {
        text.split('$').skip(1).map(|rest| rest.chars().take_while(char::is_ascii_alphabetic).collect()).collect()
    };
    for (key, text) in &russian {
        assert_eq!(variables(text), variables(&english[key]), "{key}");
        assert!(!text.is_ascii() || text.contains(['D', 'S']) && text.len() < 10, "{key} is not in Russian");
        if english[key].contains("[one]") {
            assert!(["[one]", "[few]", "[many]"].iter().all(|form| text.contains(form)), "{key} lacks a plural");
        }
    }
}

#[test]
fn every_phrase_that_is_asked_for_exists_and_every_phrase_is_asked_for() {
    let (phrases, sources) = (phrases(Language::English), sources());
    let strings_after = |start: &str| -> Vec<&str> {
        sources.split(start).skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
    };
    let problems = strings_after("\"problem-").into_iter().map(|name| format!("problem-{name}"));
    for key in strings_after(".t(\"").into_iter().map(str::to_owned).chain(problems) {
        assert!(phrases.contains_key(&*key), "{key} is missing");
    }
    // A macro's arguments after the first are keys, except for a path and a style.
    for call in ["parts::dialog(", "parts::empty("].iter().flat_map(|name| sources.split(name).skip(1)) {
        let arguments = call.lines().next().unwrap().split('"').skip(3).step_by(2);
        for key in arguments.filter(|word| !word.contains('/') && !["danger", "plain"].contains(word)) {
            assert!(phrases.contains_key(key), "{key} is missing");
        }
    }
    let families = [strings_after(".word(\""), strings_after("::badge(\""), strings_after(".explain(\"")].concat();
    for key in phrases.keys() {
        let is_in_family = families.iter().any(|family| key.starts_with(&format!("{family}-")));
        assert!(is_in_family || sources.contains(&format!("\"{key}\"")), "{key} is never used");
    }
}

#[test]
fn every_word_of_the_product_has_a_phrase() {
    fn family<T: fmt::Display>(name: &str, values: impl IntoIterator<Item = T>) -> Vec<String> {
        values.into_iter().map(|value| format!("{name}-{value}")).collect()
    }
    let families = [
        family("change", Change::iter()),
        family("paused-by", PauseReason::iter()),
        family("fault", Cause::iter()),
        family("starter", Starter::iter()),
        family("condition", Condition::iter()),
        family("delivery", DeliveryStatus::iter()),
        family("detour", DetourCause::iter()),
        family("event", EventType::iter().map(EventType::word)),
        family("machine", [Machine::ApplePrivacy, Machine::GmailPrefetch, Machine::Scanner, Machine::Burst]),
        family("meaning", Measure::iter()),
        family("measure", Measure::iter()),
        family("origin", Origin::iter()),
        family("period", Period::iter()),
        family("reason", Reason::iter()),
        family("purpose", records::Purpose::iter()),
        family("purpose-hint", records::Purpose::iter()),
        family("record", records::Status::iter()),
        family("request", RequestFault::VARIANTS),
        family("skip", Skip::VARIANTS),
        family("dns", records::Fault::VARIANTS.iter().filter(|&&name| name != "in_words")),
        family("role", Role::iter()),
        family("remove-question", Role::iter()),
        family("route-hint", Standing::iter().filter(|standing| *standing != Standing::Healthy)),
        family("route-is", Standing::iter().filter(|standing| *standing != Standing::Healthy)),
        family("standing", Standing::iter()),
        family("steps", HostedRelay::iter()),
        family("status", Status::iter()),
        family("theme", Theme::iter()),
        family("verdict", Verdict::iter()),
        family("view", View::iter()),
    ];
    let phrases = phrases(Language::English);
    for key in families.concat() {
        assert!(phrases.contains_key(&*key), "{key} is missing");
    }
}

#[test]
fn counts_take_the_right_plural_and_are_spelled_the_local_way() {
    let russian = [1, 3, 11, 1021].map(|count| Language::Russian.phrase("events-left-out").count(count).to_string());
    assert_eq!(russian, ["Ещё 1 событие", "Ещё 3 события", "Ещё 11 событий", "Ещё 1\u{a0}021 событие"]);
    assert_eq!(
        [0, 999, 1000, 1_234_567].map(|count| Language::English.number(count)),
        ["0", "999", "1,000", "1,234,567"]
    );
    let shares = [(0, 0), (0, 9), (1, 1_000_000), (99_999, 100_000), (9, 9)];
    assert_eq!(
        shares.map(|(part, whole)| Language::English.percent(part, whole)),
        ["—", "0%", "0.01%", "99.9%", "100%"]
    );
    assert_eq!(Language::Russian.percent(1, 8), "12,5\u{a0}%");
}
