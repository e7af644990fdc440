//! The dependency rules, between crates and inside them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

use serde_json::Value;

/// Each crate may depend only on those after it.
const LAYERS: [&str; 6] = ["proxy", "routing", "auth", "registry", "providers", "config"];
const FOR_PLUGINS: [&str; 4] = ["support", "registry", "providers", "config"];

#[test]
fn crates_depend_only_on_lower_layers() {
    let metadata = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let short = |package: &Value| package["name"].as_str().unwrap().strip_prefix("waypost-").map(str::to_owned);
    let packages = metadata["packages"].as_array().unwrap();
    assert!(packages.len() > LAYERS.len());

    for package in packages {
        let Some(name) = short(package) else { continue };
        let allowed = match LAYERS.iter().position(|layer| *layer == name) {
            Some(at) => &LAYERS[at + 1..],
            None if name.starts_with("plugin-") || name == "support" => &FOR_PLUGINS,
            None => panic!("{name} has no place in the layout"),
        };
        for dependency in package["dependencies"].as_array().unwrap().iter().filter_map(short) {
            assert!(allowed.contains(&dependency.as_str()), "{name} must not depend on {dependency}");
        }
    }
}

#[test]
fn the_modules_of_a_large_crate_form_no_cycle() {
    for name in ["proxy", "routing", "providers", "auth", "plugins/external"] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(name).join("src");
        let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
        for file in rust_files(&source) {
            let path = file.strip_prefix(&source).unwrap().with_extension("");
            let path: Vec<_> = path.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
            if path != ["lib"] && !path.iter().any(|part| part.ends_with("tests") || *part == "simulation") {
                let named = names_at_root(&fs::read_to_string(&file).unwrap(), path.len());
                imports.entry(path[0].to_owned()).or_default().extend(named.into_iter().filter(|it| it != path[0]));
            }
        }
        // An import through `lib.rs` would hide which module it depends on.
        let hidden: Vec<_> =
            imports.values().flatten().filter(|it| !imports.contains_key(*it) && *it != "object").collect();
        assert!(hidden.is_empty(), "{name} must import {hidden:?} by the module that defines it");

        let is_leaf = |all: &BTreeMap<_, _>, used: &BTreeSet<String>| used.iter().all(|it| !all.contains_key(it));
        while let Some(leaf) = imports.iter().find(|(_, used)| is_leaf(&imports, used)).map(|(it, _)| it.clone()) {
            imports.remove(&leaf);
        }
        assert!(imports.is_empty(), "{name} has a cycle among {imports:#?}");
    }
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The first segment of each path from the crate's root, outside comments and tests. The module is `depth` levels down.
fn names_at_root(source: &str, depth: usize) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = code.lines().map(|line| line.split("//").next().unwrap()).collect();
    let code = code.replace("$crate::", "").replace(&"super::".repeat(depth), "crate::");
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        let (mut nesting, mut starts_name) = (0, true);
        for token in path.split_inclusive(|mark: char| !mark.is_alphanumeric() && mark != '_') {
            let word = token.trim_end_matches(|mark: char| !mark.is_alphanumeric());
            if starts_name && !word.is_empty() {
                names.push(word.to_owned());
                starts_name = false;
            }
            nesting += i32::from(token.ends_with('{')) - i32::from(token.ends_with('}'));
            starts_name |= nesting == 1 && token.ends_with(',');
            if nesting == 0 {
                break;
            }
        }
    }
    names
}
