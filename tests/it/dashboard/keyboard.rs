//! Phones, keyboards and screen readers.

use serde_json::json;

use crate::lab::Lab;
use crate::lab::browser::Browser;
use crate::lab::furnished::{Furnished, entrances};

const ARROW_LEFT: &str = "\u{e012}";
const ARROW_DOWN: &str = "\u{e015}";

/// What axe-core finds serious, and whatever sticks out of the screen or is cut short. A dialog is checked while open.
const FAULTS: &str = "return (async () => {
    const faults = [];
    const check = async (part) => {
        for (const { id, impact, nodes } of (await axe.run(part, { iframes: false, resultTypes: ['violations'] })).violations)
            if (['serious', 'critical'].includes(impact)) faults.push(`${id}: ${nodes[0].html.slice(0, 120)} ${nodes[0].any[0]?.message}`);
    };
    for (const part of document.querySelectorAll('main details:not(.menu)')) part.open = true;
    await check(document);
    if (document.documentElement.scrollWidth > innerWidth) faults.push('it is wider than the screen');
    for (const part of document.querySelectorAll('.sidebar nav, td.lead.fill, .projects summary span'))
        if (innerWidth < 400 && part.scrollWidth > part.clientWidth + 1) faults.push(`cut short: ${part.innerText}`);
    for (const dialog of document.querySelectorAll('main dialog')) {
        dialog.showModal();
        for (const animation of document.getAnimations()) animation.cancel();
        await check(dialog);
        dialog.close();
    }
    return faults;
})()";

#[tokio::test]
#[ignore = "needs chromium, chromium-driver, and `npm ci` in .ci"]
async fn every_page_is_accessible_in_both_languages_at_both_widths() {
    let axe = concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/node_modules/axe-core/axe.min.js");
    let axe = std::fs::read_to_string(axe).unwrap();
    let lab = Lab::start().await;
    let shop = Furnished::start(&lab).await;
    let name = "Бэкенд интернет-магазина «Чайная лавка» (боевой)";
    shop.node.post("/api-keys", json!({"name": name})).await;
    shop.admin.ok("PATCH", &shop.path("/projects/{project}"), json!({"name": name})).await;
    let mut paths = vec!["/dashboard/no/page".to_owned(), shop.owner.invite("owner").await];
    for entrance in entrances() {
        if entrance.method == "GET" && entrance.pattern.starts_with("/dashboard/{project}") {
            let path = shop.path(entrance.pattern);
            paths.extend(shop.owner.get(&path).await.text().contains("class=\"sidebar\"").then_some(path));
        }
    }
    assert!(paths.len() > 20);

    let mut faults = Vec::new();
    for (language, themes) in [("en", ["light", "dark"]), ("ru", ["dark", "light"])] {
        let browser = Browser::signed_in(&shop.owner, language).await;
        for (number, path) in paths.iter().enumerate() {
            browser.open(&format!("{}{path}", shop.node.url)).await;
            browser.run(&axe).await;
            for (width, theme) in [1280, 390].into_iter().zip(themes) {
                browser.set_width(width).await;
                browser.run(&format!("document.documentElement.dataset.theme = '{theme}'; for (const it of document.getAnimations()) it.cancel()")).await;
                browser.photograph(&format!("{language}-{width}-{number:02}")).await;
                let found = browser.run(FAULTS).await;
                faults.extend(
                    found.as_array().unwrap().iter().map(|fault| format!("{path} {language} {width}: {fault}")),
                );
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
#[ignore = "needs chromium and chromium-driver"]
async fn the_keyboard_reads_charts_steps_through_filters_and_finds_its_way_back() {
    let lab = Lab::start().await;
    let shop = Furnished::start(&lab).await;
    let browser = Browser::signed_in(&shop.owner, "en").await;
    let open = async |path: &str| browser.open(&format!("{}{}{path}", shop.node.url, shop.owner.base)).await;

    open("").await;
    browser.type_into(".columns [tabindex='0']", ARROW_LEFT).await;
    browser.see(".columns li:nth-last-child(2):focus .tip", "Delivered").await;

    open("/emails?q=a.test").await;
    browser.type_into(".filters select", &ARROW_DOWN.repeat(2)).await;
    assert_eq!(browser.run("return document.activeElement.selectedIndex + location.search").await, "2?q=a.test");
    browser.click("#emails .row").await;
    browser.click("a.back[href$='/emails?q=a.test']").await;

    open("/account").await;
    browser.click("[data-show-password]").await;
    browser.see("[name=password][type=text]", "").await;
}
