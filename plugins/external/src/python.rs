//! The program that runs Python plugins. Its source is passed in environment variables, so nothing is installed.

/// The environment variables that an interpreter needs to find its packages.
pub(crate) const VARIABLES: &[&str] = &["PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYENV_VERSION"];

pub(crate) const RUN_HOST: &str = "import os; exec(os.environ.pop('WAYPOST_HOST_BOOT'))";
pub(crate) const BOOT: &str = include_str!("../python/boot.py");
pub(crate) const LIST_ENTRY_POINTS: &str = include_str!("../python/list_entry_points.py");

/// In load order: a module may import only those listed before it.
pub(crate) const MODULES: [(&str, &str); 8] = [
    ("errors", include_str!("../python/waypost_host/errors.py")),
    ("rpc", include_str!("../python/waypost_host/rpc.py")),
    ("llm", include_str!("../python/waypost_host/llm.py")),
    ("context", include_str!("../python/waypost_host/context.py")),
    ("classes", include_str!("../python/waypost_host/classes.py")),
    ("methods", include_str!("../python/waypost_host/methods.py")),
    ("hermes_modules", include_str!("../python/waypost_host/hermes_modules.py")),
    ("main", include_str!("../python/waypost_host/main.py")),
];
