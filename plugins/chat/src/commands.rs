//! Decides what a message is: a built-in command, a plugin's command, a skill, or a prompt for the model.

use waypost_registry::{ChatMessage, Origin};

use crate::turn::{self, Controls};
use crate::{bot::Bot, conversation::Conversation, error::Error};

const BUILT_IN: &str = "- /new starts a new conversation\n- /stop stops the answer in progress\n\
    - /model shows or changes the model\n- /approve and /deny answer a question about a tool call\n\
    - /whoami shows your id and your tools";

/// Returns the reply, or `None` if the sender's access was revoked while the message waited.
pub(crate) async fn handle(bot: &Bot, message: &ChatMessage, controls: &Controls) -> Result<Option<String>, Error> {
    if !bot.allows(&message.user).await? {
        return Ok(None);
    }
    let (name, arguments) = parse(&message.text).unwrap_or_default();
    let built_in = name.to_ascii_lowercase();
    // Before loading, so that this is also the way out of a conversation that can't be read.
    if let "new" | "reset" = &*built_in {
        Conversation::end(bot, message).await?;
        return Ok(Some("This is a new conversation.".to_owned()));
    }
    let mut conversation = Conversation::load(bot, message).await?;
    let (origin, registries) = (bot.origin(&message.user, &conversation.id), bot.host.registries());
    // Some platforms allow only letters, digits and `_` in a command.
    let is_meant = |known: &&str| {
        (*known == name || known.replace(['-', ':'], "_").eq_ignore_ascii_case(name)) && origin.caller.may_use(known)
    };
    let command = registries.commands.iter().find(|(known, _)| is_meant(known));
    let skill = registries.skills.iter().find(|(known, _)| is_meant(known));
    let reply = match (&*built_in, command, skill) {
        ("", ..) => turn::run(bot, message, None, conversation, controls).await?,
        ("help" | "start", ..) => help(bot, &origin),
        ("stop", ..) => "There is nothing to stop.".to_owned(),
        ("approve" | "deny", ..) => "No tool call is waiting for your approval.".to_owned(),
        ("whoami", ..) => {
            let tools: Vec<_> = bot.host.tools(&origin).iter().map(|tool| format!("`{}`", tool.name)).collect();
            let tools = if tools.is_empty() { "none".to_owned() } else { tools.join(", ") };
            format!("You are `{}`, in the chat `{}`. Your tools: {tools}.", origin.caller.name(), message.chat)
        }
        ("model", ..) => model(bot, &mut conversation, &origin, arguments).await?,
        (_, Some((_, command)), _) => {
            let text = command.run(arguments, &origin).await.map_err(Error::Invalid)?;
            if text.trim().is_empty() { "Done.".to_owned() } else { text }
        }
        (_, _, Some((name, skill))) => {
            let instructions = format!("Follow the skill `{name}`:\n\n{}", skill.instructions(&origin).await?);
            let message = ChatMessage { text: arguments.to_owned(), ..message.clone() };
            turn::run(bot, &message, Some(instructions), conversation, controls).await?
        }
        _ => format!("You have no command `/{name:.64}`. Send /help for the list."),
    };
    Ok(Some(reply))
}

/// Splits a command into its name and arguments. Other text that starts with `/`, such as a path, is no command.
fn parse(text: &str) -> Option<(&str, &str)> {
    let line = text.trim().strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    name.chars().all(|c| c.is_alphanumeric() || "_-:".contains(c)).then_some((name, arguments.trim()))
}

fn help(bot: &Bot, origin: &Origin) -> String {
    let registries = bot.host.registries();
    let commands = registries.commands.iter().map(|(name, command)| (name, command.description()));
    let skills = registries.skills.iter().map(|(name, skill)| (name, skill.description.as_str()));
    let granted = commands.chain(skills).filter(|(name, _)| origin.caller.may_use(name));
    let lines: String = granted.map(|(name, description)| format!("\n- /{name} {description:.100}")).collect();
    format!("Send me text, an image or a voice message.\n\n{BUILT_IN}{lines}")
}

/// A person can change the model only if the operator has listed `models`. Each call is checked against that list.
async fn model(bot: &Bot, conversation: &mut Conversation, origin: &Origin, wanted: &str) -> Result<String, Error> {
    let current = conversation.model(bot, origin).to_owned();
    let Some(allowed) = origin.caller.key().and_then(|key| key.grant.models.as_ref()) else {
        return Ok(format!("The model is `{current}`. The operator has listed no `models` to choose from."));
    };
    if wanted.is_empty() {
        return Ok(format!("The model is `{current}`. You may use: `{}`.", allowed.join("`, `")));
    }
    bot.host.resolve(None, Some(wanted)).await?;
    conversation.chosen_model = Some(wanted.to_owned());
    conversation.save(bot, origin).await?;
    Ok(format!("This conversation now uses `{wanted}`."))
}
