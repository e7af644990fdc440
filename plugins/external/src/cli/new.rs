use std::fs;

use waypost_registry::CommandError;

use super::context::{CliContext, print_line};
use crate::discovery::plugins_folder;

const MANIFEST: &str = "version: 0.1.0\ndescription: Greets whoever it is asked to\nprovides_tools: [greet]\n";

pub(super) fn write(ctx: &CliContext<'_>, name: &str) -> Result<(), CommandError> {
    ctx.check_new_name(name)?;
    let folder = plugins_folder(&ctx.config.home).join(name);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("plugin.yaml"), format!("name: {name:?}\n{MANIFEST}"))?;
    fs::write(folder.join("__init__.py"), include_str!("../../python/template.py"))?;
    print_line(&format!(
        "Wrote {}. Try it:\n\n  waypost plugins enable {name}\n  waypost tools call greet '{{\"name\": \"Ada\"}}'",
        folder.display()
    ))
}
