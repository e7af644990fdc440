//! Registry names for MCP tools: `mcp__server__tool`, with a hash added where that is too long or would collide.
//!
//! No name depends on the order of servers or tools, so replicas agree and a key's grants keep their meaning.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

const MAX_NAME: usize = 64;
const HASH_DIGITS: usize = 8;

/// No server's prefix starts with another's, so a grant of `mcp__wiki__*` covers one server.
pub(crate) fn prefix(server: &str, all: &[&str]) -> String {
    let plain = |server: &str| format!("mcp__{}__", sanitized(server));
    let own = plain(server);
    let yields_to = |other: &&str| {
        let theirs = plain(other);
        *other != server && own.starts_with(&theirs) && (own != theirs || sanitized(server) != server)
    };
    if !all.iter().any(yields_to) {
        return own;
    }
    let words: Vec<_> = server.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("mcp__{}_{}__", words.join("_"), hash(server))
}

/// The registry name of each tool. If sanitized names collide, a tool that needed no sanitizing keeps the plain one.
pub(crate) fn of_tools(prefix: &str, tools: &[&str]) -> Vec<String> {
    let mut claims = HashMap::<_, usize>::new();
    tools.iter().for_each(|tool| *claims.entry(sanitized(tool)).or_default() += 1);
    let name = |tool: &&str| {
        let plain = sanitized(tool);
        let name = format!("{prefix}{plain}");
        if name.len() <= MAX_NAME && (plain == *tool || claims.get(&plain) == Some(&1)) {
            return name;
        }
        format!("{name:.room$}_{}", hash(&format!("{prefix}{tool}")), room = MAX_NAME - HASH_DIGITS - 1)
    };
    tools.iter().map(name).collect()
}

pub(crate) fn for_file(server: &str) -> String {
    format!("{:.64}-{}", sanitized(server), hash(server))
}

fn sanitized(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn hash(text: &str) -> String {
    Sha256::digest(text).iter().take(HASH_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_prefix_covers_another_server() {
        let servers = ["my-docs", "my_docs", "my.docs", "a", "a__b", "a-", "wiki-2"];
        let prefixes = servers.map(|server| prefix(server, &servers));
        assert_eq!([&prefixes[1], &prefixes[3], &prefixes[6]], ["mcp__my_docs__", "mcp__a__", "mcp__wiki_2__"]);
        for one in &prefixes {
            assert_eq!(prefixes.iter().filter(|other| other.starts_with(one)).count(), 1, "{one}");
        }
    }

    #[test]
    fn names_are_short_and_distinct() {
        let (long, longer) = ("x".repeat(80), "x".repeat(81));
        let names = of_tools("mcp__s__", &["get-item", "get_item", "put-item", &long, &longer, "検索", "取得"]);
        assert_eq!(names[1..3], ["mcp__s__get_item", "mcp__s__put_item"]);
        assert_eq!(names.iter().collect::<HashSet<_>>().len(), 7);
        assert!(names.iter().all(|name| name.len() <= MAX_NAME && name.is_ascii()));
    }
}
