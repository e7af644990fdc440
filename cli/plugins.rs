//! The one list of built-in plugins.

use waypost_registry::Plugin;

pub(crate) fn built_in() -> Vec<Box<dyn Plugin>> {
    let plugins: Vec<Box<dyn Plugin>> = vec![
        Box::new(waypost_plugin_standard::Standard::default()),
        Box::new(waypost_plugin_credentials::Credentials::default()),
        Box::new(waypost_plugin_shell_hooks::ShellHooks),
        #[cfg(feature = "aws")]
        Box::new(waypost_plugin_aws::Aws),
        #[cfg(feature = "azure")]
        Box::new(waypost_plugin_azure::Azure),
        #[cfg(feature = "google")]
        Box::new(waypost_plugin_google::Google),
        #[cfg(feature = "claude-cli")]
        Box::new(waypost_plugin_claude_cli::ClaudeCli::default()),
        #[cfg(feature = "fal")]
        Box::new(waypost_plugin_fal::Fal),
        #[cfg(feature = "compressor")]
        Box::new(waypost_plugin_compressor::Compressor::default()),
        #[cfg(feature = "sqlite")]
        Box::new(waypost_plugin_sqlite::Sqlite),
        #[cfg(feature = "postgres")]
        Box::new(waypost_plugin_postgres::Postgres),
        #[cfg(feature = "redis")]
        Box::new(waypost_plugin_redis::Redis),
        #[cfg(feature = "console")]
        Box::new(waypost_plugin_console::Console),
        #[cfg(feature = "skills")]
        Box::new(waypost_plugin_skills::Skills),
        #[cfg(feature = "mcp")]
        Box::new(waypost_plugin_mcp::Mcp::default()),
        #[cfg(feature = "acp")]
        Box::new(waypost_plugin_acp::Acp),
        #[cfg(feature = "memory")]
        Box::new(waypost_plugin_memory::BuiltInMemory::default()),
        #[cfg(feature = "platforms")]
        Box::new(waypost_plugin_platforms::Platforms::default()),
        #[cfg(feature = "terminal")]
        Box::new(waypost_plugin_terminal::Terminal::default()),
        #[cfg(feature = "chat")]
        Box::new(waypost_plugin_chat::Chat::default()),
        #[cfg(feature = "cron")]
        Box::new(waypost_plugin_cron::Cron::default()),
        #[cfg(feature = "profiles")]
        Box::new(waypost_plugin_profiles::Profiles),
        #[cfg(feature = "demo")]
        Box::new(waypost_plugin_demo::Demo::default()),
    ];
    // `External` registers last, so that it can stop the plugins that it loads from taking a built-in entry's name.
    #[cfg(feature = "external")]
    let plugins = {
        let external: Box<dyn Plugin> = Box::new(waypost_plugin_external::External::beside(&plugins));
        plugins.into_iter().chain([external]).collect()
    };
    plugins
}
