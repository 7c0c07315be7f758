//! The source keeps to `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Module = Vec<String>;

/// Each module under `folder` with its code, less tests and comments.
fn modules(folder: &Path, parent: &[String], found: &mut BTreeMap<Module, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module = if name == "mod" || name == "lib" { parent.to_vec() } else { [parent, &[name]].concat() };
        if path.is_dir() {
            modules(&path, &module, found);
        } else if module.last().is_none_or(|name| !["tests", "testing", "main"].contains(&name.as_str())) {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            found.insert(
                module,
                lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
            );
        }
    }
}

fn crate_at(folder: &str) -> BTreeMap<Module, String> {
    let mut found = BTreeMap::new();
    modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &[], &mut found);
    found
}

/// What a module names by a path from `crate` or `super`, with groups in braces taken apart.
fn paths_in(module: &Module, code: &str) -> Vec<Module> {
    let is_in_a_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut paths = Vec::new();
    for (at, _) in code.match_indices("crate::").chain(code.match_indices("super::")) {
        if code[..at].ends_with(':') {
            continue;
        }
        let length = code[at..].find(|letter| !is_in_a_name(letter) && letter != ':').unwrap();
        let (text, rest) = code[at..].split_at(length);
        let mut path = module.clone();
        for segment in text.split("::").filter(|segment| !segment.is_empty()) {
            match segment {
                "crate" => path.clear(),
                "super" => path.truncate(path.len() - 1),
                name => path.push(name.to_owned()),
            }
        }
        match rest.strip_prefix('{').and_then(|group| group.split_once('}')) {
            Some((group, _)) => paths.extend(group.split(',').map(|name| [&path[..], &[name.trim().into()]].concat())),
            None => paths.push(path),
        }
    }
    paths
}

/// Which module imports which of its siblings. What a child imports counts for its parents too.
fn imports(modules: &BTreeMap<Module, String>) -> BTreeSet<(Module, Module)> {
    let mut imports = BTreeSet::new();
    for (module, code) in modules {
        for path in paths_in(module, code) {
            let shared = module.iter().zip(&path).take_while(|(one, other)| one == other).count();
            if shared < module.len() && shared < path.len() && modules.contains_key(&path[..=shared]) {
                imports.insert((module[..=shared].to_vec(), path[..=shared].to_vec()));
            }
        }
    }
    imports
}

#[test]
fn imports_go_down_the_table_of_modules() {
    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/architecture.md")).unwrap();
    let table = manual.split("## Modules").nth(1).unwrap().split("\n## ").next().unwrap();
    let first_cells = table.lines().filter_map(|line| line.split('|').nth(1));
    let order: Vec<&str> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let place_of = |name: &String| {
        let place = order.iter().position(|listed| listed.trim_end_matches(".rs") == name);
        place.unwrap_or_else(|| panic!("the table does not have {name}"))
    };
    let imports = imports(&crate_at("src"));
    assert!(imports.len() > 100);
    for (from, to) in imports.iter().filter(|(from, _)| from.len() == 1) {
        assert!(place_of(&from[0]) < place_of(&to[0]), "{} imports {}", from[0], to[0]);
    }
}

#[test]
fn no_imports_run_in_a_circle() {
    for folder in ["src", "core/src"] {
        let mut left = imports(&crate_at(folder));
        loop {
            let importers: BTreeSet<Module> = left.iter().map(|(from, _)| from.clone()).collect();
            let before = left.len();
            left.retain(|(_, to)| importers.contains(to));
            if left.len() == before {
                break;
            }
        }
        assert_eq!(left, BTreeSet::new());
    }
}

/// Clippy has no lint for these.
#[test]
fn results_and_columns_are_written_out() {
    for (module, code) in crate_at("src").into_iter().chain(crate_at("core/src")) {
        for shorthand in [".map(drop)", "=> drop(", "column1", "status = 0", "status = 1", "status = 2"] {
            assert!(!code.contains(shorthand), "{} has {shorthand}", module.join("::"));
        }
    }
}
