//! The dependency rules, between crates and inside them.

use std::process::Command;

use serde_json::Value;

/// Each may depend only on those after it.
const LAYERS: [&str; 6] = ["proxy", "routing", "auth", "registry", "providers", "config"];
const FOR_PLUGINS: [&str; 4] = ["support", "registry", "providers", "config"];

#[test]
fn every_arrow_points_down() {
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
