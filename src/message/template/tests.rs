use serde_json::json;

use super::*;

fn compiled(html: &str) -> Result<Compiled, Fault> {
    Compiled::new(&Content { html: html.into(), ..Content::default() })
}

fn render(html: &str, values: &Value) -> Result<String, Fault> {
    let partials = [
        ("layout", "<{{title}}>{{> @partial-block}}</>"),
        ("row", "{{@index}}:{{name}};"),
        ("frame", "{{#> layout}}[{{> @partial-block}}]{{/layout}}"),
        ("loop", "{{> loop}}"),
    ];
    let partials = partials.map(|(alias, html)| (alias.to_owned(), compiled(html).unwrap())).into();
    let values = values.as_object().unwrap().clone();
    let rendered = Assembled { main: compiled(html)?, partials }.render(
        values,
        Purpose::Mail { has_list: false, has_subject: false },
        &mut Allowance::default(),
    );
    Ok(rendered?.html)
}

fn values() -> Value {
    json!({
        "name": "<Анна>", "n": 2, "zero": 0, "none": null, "empty": [], "odd key": 1, "title": "T",
        "items": [{"name": "a", "title": "t"}, {"name": "b", "title": "u"}], "prices": {"tea": 1.5},
    })
}

#[test]
fn it_renders_as_the_library_does() {
    let sources = [
        "{{name}} {{{name}}} {{&name}} {{none}}{{n}} {{[odd key]}} {{items.[1].name}} {{this.n}} {{./n}}",
        r"\{{name}} {{! note }}{{!-- {{name}} --}} a {{~n~}} b",
        "{{#if zero}}a{{else if empty}}b{{else if n}}c{{else}}d{{/if}}{{#unless absent}}e{{/unless}}",
        "<ul>\n  {{#each items}}\n  <li>{{@index}} {{name}} {{../n}} {{@root.name}} {{@first}} {{@last}}\n  {{/each}}\n</ul>",
        "{{#each items as |item i|}}{{#each ../prices as |price key|}}{{item.name}}{{i}}{{key}}{{price}}{{@key}}{{@../index}}{{/each}}{{/each}}",
        "{{#each empty}}a{{else}}b{{/each}}{{#with prices}}{{tea}}{{/with}}{{#with none}}a{{else}}b{{/with}}",
        "{{#if (and (eq n 2) (not (lt n 1)) (or zero (ne name \"x\")))}}yes{{/if}}",
    ];
    for source in sources {
        let expected = handlebars::Handlebars::new().render_template(source, &values()).unwrap();
        assert_eq!(render(source, &values()).unwrap(), expected, "{source}");
    }
}

#[test]
fn partials_take_a_context_arguments_and_a_block() {
    for (source, expected) in [
        ("{{#each items}}{{> row}}{{/each}}{{items.length}}", "0:a;1:b;2"),
        ("{{#each items}}{{> row name=title}}{{/each}}", "0:t;1:u;"),
        ("{{#> layout title=n}}{{#each items}}{{title}}{{/each}}{{/layout}}", "<2>tu</>"),
        ("{{#> frame items.[0]}}{{name}}{{/frame}}", "<t>[a]</>"),
    ] {
        assert_eq!(render(source, &values()).unwrap(), expected, "{source}");
    }
}

#[test]
fn a_fault_names_its_cause_and_place() {
    for (source, words) in [
        ("a\nПривет {{#if n}}{{/each}}", "`html`, line 2, column 17: this closes another block than \"if\""),
        ("\n\n{{name", "`html`, line 3, column "),
        ("\n  {{order}}", "`html`, line 2, column 3: the variable \"order\" is missing"),
        ("{{> row prices}}", "`html` of the partial row, line 1, column 1: the variable \"@index\""),
        ("{{#each absent}}{{/each}}", "\"absent\" is missing"),
        ("{{items}}", "\"items\" is of another type"),
        ("{{upper name}}", "\"upper\" is not known"),
        ("{{{UNSUBSCRIBE_URL}}}", "only in mail with a `list`"),
        ("{{> loop}}", "nested 32 deep"),
    ] {
        let fault = render(source, &values()).unwrap_err().to_string();
        assert!(fault.contains(words), "{source}: {fault}");
    }
}

#[test]
fn what_would_run_away_is_stopped() {
    let values = json!({"items": vec![0; 200], "long": "x".repeat(100_000)});
    let nested =
        |times, inner: &str| format!("{}{inner}{}", "{{#each @root.items}}".repeat(times), "{{/each}}".repeat(times));
    for (source, cause) in [
        (nested(5, ""), Cause::TooMuchWork),
        (nested(2, "{{#if (eq @root.long @root.long)}}{{/if}}"), Cause::TooMuchWork),
        (nested(2, "{{{@root.long}}}"), Cause::TooMuchOutput),
        (nested(40, ""), Cause::TooDeep),
    ] {
        assert_eq!(render(&source, &values).unwrap_err().cause, cause, "{}", &source[..40]);
    }
}

#[test]
fn what_would_keep_the_parser_busy_is_refused() {
    for (source, cause) in [
        (format!("{{{{not {}n{}}}}}", "(not ".repeat(50_000), ")".repeat(50_000)), Cause::TooComplex),
        ("{{!-- never closed }}".repeat(9000), Cause::TooComplex),
        ("x".repeat(MAX_SOURCE + 1), Cause::TooLarge),
    ] {
        assert_eq!(render(&source, &json!({})).unwrap_err().cause, cause, "{}", &source[..40]);
    }
    let largest = format!("{}{{{{#if n}}}}{{{{name}}}}{{{{/if}}}}", "x".repeat(133)).repeat(3300);
    assert!(largest.len() > MAX_SOURCE - 10_000 && compiled(&largest).is_ok());
}
