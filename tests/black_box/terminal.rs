//! The terminal's settings. The interop suite runs its backends.

use crate::support::{CHAIN, Home};

#[tokio::test]
async fn it_is_off_until_a_backend_is_chosen_and_a_mistake_is_explained() {
    for (terminal, code, said) in [
        ("{backend: local}", 0, "no effect in Waypost: terminal.backend"),
        ("{backend: docker}", 0, "hermes-terminal"),
        ("{backend: ssh}", 2, "`ssh_host`"),
        ("{backend: ssh, ssh_host: h, timeout: 0}", 2, "`timeout`"),
        ("{backend: bubblewrap, worktree: true}", 2, "needs `cwd`"),
        ("{backend: bubblewrap, cwd: /}", 2, "could read its keys"),
        ("{backend: bubblewrap, read_only: ['..']}", 2, "could read its keys"),
        ("{backend: bubblewrap, cwd: work, read_only: [work/docs]}", 2, "a part of `cwd`"),
    ] {
        let home = Home::new(&format!("{CHAIN}terminal: {terminal}\n")).await;
        let check = home.run(&["check"]).await;
        assert!(check.code == code && check.stderr.contains(said), "{terminal}: {}", check.stderr);
        assert!(!home.run(&["tools", "list"]).await.stdout.contains("shell command"));
    }
}

#[tokio::test]
async fn a_missing_sandbox_runs_nothing() {
    let home = Home::new(&format!("{CHAIN}terminal: {{backend: bubblewrap}}\n")).await.env("PATH", "/nowhere");
    let called = home.run(&["tools", "call", "terminal", r#"{"command": "echo ran"}"#]).await;
    assert!(called.code == 1 && (called.stdout + &called.stderr).contains("`bwrap` cannot be run"));
}
