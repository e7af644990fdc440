//! Proposes repairs for a refusal, the most likely first.

use serde_json::Number;
use waypost_config::EFFORTS;

use super::settings::{HINTS, Kind, Setting, effort_rank, normalized};
use super::{Action, Scope, refusal_text::RefusalText, settings};
use crate::wire::json::Json;

/// Output limits to try when a provider says that the limit is too high but gives no maximum.
const COMMON_LIMITS: [u64; 3] = [16_384, 8192, 4096];
/// A smaller number in a refusal is not a model's output limit, and less room than this is useless.
const LOWEST_LIMIT: f64 = 100.0;
/// Keys that identify a setting only together with their parent object's name.
const GENERIC_KEYS: [&str; 4] = ["type", "enabled", "mode", "id"];

/// `is_chat` is whether the body is for chat completions, where the output limit has two names.
pub(super) fn propose(refusal: &RefusalText, sent: Json<'_>, is_chat: bool) -> Vec<(String, Action, Scope)> {
    let all = settings::settings(sent);
    let mut named: Vec<_> = all.iter().filter_map(|setting| Some((rank(refusal, setting, &all)?, setting))).collect();
    named.sort_by_key(|(rank, _)| *rank);
    // A field in `param` is the one at fault, whatever else the message mentions.
    if named.first().is_some_and(|((by, ..), _)| *by == NamedBy::Param) {
        named.retain(|((by, ..), _)| *by == NamedBy::Param);
    }
    let is_alone = named.iter().all(|((by, ..), other)| {
        let first = named[0].1;
        *by == NamedBy::Topic || other.path.starts_with(&first.path) || first.path.starts_with(&other.path)
    });
    let limit = |scope: Scope, key: &str, is_alone: bool| match refusal.quotes(key, sent) {
        true => Scope::Request,
        false if is_alone => scope,
        false => scope.min(Scope::Caller),
    };

    let hints = HINTS.iter().filter(|hint| refusal.position(hint).is_some() || is_param(refusal, hint));
    let hints = hints.filter(|_| refusal.says_unsupported()).map(|hint| {
        // A hint that is refused on one kind of block is still worth sending on the others.
        let is_general = (refusal.says_unknown_field() || refusal.has_word("model")) && !refusal.has_word("thinking");
        let scope = if is_general { Scope::Caller } else { Scope::Request };
        (format!("*.{hint}"), Action::Drop, limit(scope, hint, true))
    });
    let mut proposals: Vec<_> = hints.collect();
    for (_, setting) in named.iter().take(4) {
        let setting = whole_setting(setting, &all);
        if let Some((action, scope)) = repair(refusal, setting, is_chat) {
            let scope = if setting.is_plausible() && !is_from_request(&action, sent) { scope } else { Scope::Request };
            proposals.push((setting.path.clone(), action, limit(scope, setting.key, is_alone)));
        }
    }
    proposals
}

/// Whether a bound also appears in the request's text, in which case the refusal may only be echoing it.
fn is_from_request(action: &Action, sent: Json<'_>) -> bool {
    let (Action::AtMost(bound) | Action::AtLeast(bound)) = action else { return false };
    let digits = bound.to_string();
    // Single digits are ignored, because any long prompt contains them.
    digits.len() > 1 && sent.descendants().any(|value| value.tag().contains(&digits))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NamedBy {
    Param,
    Message,
    /// The message uses a synonym of the setting's name.
    Topic,
}

/// How certainly the refusal refers to this setting. A lower rank is more certain.
fn rank(refusal: &RefusalText, setting: &Setting<'_>, all: &[Setting<'_>]) -> Option<(NamedBy, u8, usize)> {
    let parent = setting.path.rsplit('.').nth(1);
    let path: Vec<_> = setting.path.split('.').map(normalized).collect();
    let is_same_kind = |name: &String| setting.kind != Kind::Other && Kind::of(name) == setting.kind;
    if !refusal.param.is_empty() && (path.ends_with(&refusal.param) || refusal.param.ends_with(&path)) {
        let is_in_prompt = refusal.param.len() > path.len() && refusal.param[0] != "body";
        return (!is_in_prompt).then_some((NamedBy::Param, 0, path.len()));
    }
    if refusal.param.last().is_some_and(is_same_kind) {
        return Some((NamedBy::Param, 1, path.len()));
    }
    let is_route_or_alias = |setting: &Setting<'_>| refusal.position(setting.key).is_some();
    let has_named_child = all.iter().any(|other| {
        let is_child = other.path.strip_prefix(&setting.path).is_some_and(|rest| rest.starts_with('.'));
        is_child && is_route_or_alias(other) && !GENERIC_KEYS.contains(&other.key)
    });
    let is_ambiguous = GENERIC_KEYS.contains(&setting.key)
        || (setting.key == "user" && refusal.mentions(&["role", "message", "turn"]));
    if has_named_child || is_ambiguous {
        return None;
    }
    // Among settings that conflict, the least important is dropped first.
    let weight = match setting.kind {
        Kind::Other if setting.key == "temperature" && refusal.mentions(&["both", "together", "only one"]) => 1,
        Kind::Other | Kind::Stop => 0,
        _ => 2,
    };
    if let Some(at) = refusal.position(setting.key) {
        let lacks_parent = parent.is_some_and(|parent| refusal.position(parent).is_none());
        return Some((NamedBy::Message, weight, at * 2 + usize::from(lacks_parent)));
    }
    let other_names: &[&str] = match setting.kind {
        Kind::OutputLimit => &["maxtokens", "maxcompletiontokens", "maxoutputtokens", "maxnewtokens", "maximumtokens"],
        Kind::Stop => &["stop", "stopsequences", "stopsequence"],
        Kind::Effort => &["effort", "reasoningeffort", "thinkinglevel", "reasoning", "thinking"],
        Kind::Reasoning => &["reasoning", "thinking"],
        _ if setting.key == "include" => &["encryptedcontent"],
        _ if setting.key == "summary" => &["summaries"],
        _ => &[],
    };
    other_names.iter().find_map(|name| refusal.position(name)).map(|at| (NamedBy::Topic, weight, at))
}

fn is_param(refusal: &RefusalText, key: &str) -> bool {
    refusal.param.last().is_some_and(|last| *last == normalized(key))
}

/// Returns the parent object for a key, such as `type`, that can't be dropped by itself.
fn whole_setting<'s, 'a>(setting: &'s Setting<'a>, all: &'s [Setting<'a>]) -> &'s Setting<'a> {
    let is_part = GENERIC_KEYS.contains(&setting.key) || setting.key == "include_usage";
    let parent = setting.path.rsplit_once('.').filter(|_| is_part);
    parent.and_then(|(parent, _)| all.iter().find(|other| other.path == parent)).unwrap_or(setting)
}

fn repair(refusal: &RefusalText, setting: &Setting<'_>, is_chat: bool) -> Option<(Action, Scope)> {
    let unconditional = if refusal.is_conditional() { Scope::Caller } else { Scope::Model };
    let thinking = setting.value.get("type");
    match setting.kind {
        Kind::OutputLimit => return output_limit(refusal, setting, is_chat),
        Kind::Effort => {
            if let Some(replaced) = other_effort(refusal, setting.value.tag(), unconditional) {
                return Some(replaced);
            }
        }
        Kind::Reasoning if refusal.has_word("adaptive") && thinking.is("enabled") => {
            return Some((Action::AdaptiveThinking, unconditional));
        }
        Kind::Reasoning if refusal.has_word("adaptive") && thinking.is("adaptive") => {
            return Some((Action::BudgetThinking, unconditional));
        }
        _ => {}
    }
    if let Some(clamped) = clamp(refusal, setting).filter(|_| refusal.states_range() && !refusal.says_unknown_field()) {
        return Some((clamped, unconditional));
    }
    // Dropping only the budget would leave an invalid `thinking` object.
    if setting.key == "budget_tokens" {
        return None;
    }
    let is_free_form = setting.value.is_string() || setting.value.is_array();
    let scope = match refusal.blames_value(setting.value) {
        _ if refusal.says_only_default() || refusal.demands_other_number(setting.value) => unconditional,
        true => Scope::Request,
        false if refusal.says_unknown_field() && setting.kind != Kind::Reasoning => unconditional,
        // The field may still accept a different value, so this is not remembered for the whole model.
        false if setting.kind == Kind::Other && is_free_form => Scope::Caller,
        false if setting.value.is_object() && setting.key != "stream_options" => Scope::Caller,
        false if refusal.says_unsupported() => unconditional,
        false => Scope::Caller,
    };
    Some((Action::Drop, scope))
}

fn output_limit(refusal: &RefusalText, setting: &Setting<'_>, is_chat: bool) -> Option<(Action, Scope)> {
    let asked = setting.value.u64()?;
    let is_about_size = !refusal.says_unknown_field();
    let counts_prompt =
        refusal.mentions(&["input", "prompt", "messages"]) && refusal.mentions(&["context", "+", " plus "]);
    if is_about_size && counts_prompt {
        return room_in_context(refusal, asked).map(|room| (Action::AtMost(room.into()), Scope::Request));
    }
    let scope = if refusal.is_conditional() { Scope::Caller } else { Scope::Model };
    if let Some(clamped) = clamp(refusal, setting).filter(|_| is_about_size) {
        // The remaining context, quota or balance changes with every call, so such a bound is not remembered.
        let is_temporary = refusal.mentions(&["remaining", "afford", "available", "prompt", "budget"])
            || ["left", "input", "total", "sum"].iter().any(|word| refusal.has_word(word));
        return Some((clamped, if is_temporary { Scope::Request } else { scope }));
    }
    if is_about_size && refusal.states_range() {
        let lower = COMMON_LIMITS.into_iter().find(|limit| *limit < asked && !refusal.mentions(&["budget"]))?;
        return Some((Action::AtMost(lower.into()), Scope::Caller));
    }
    let is_plain = refusal.says_unsupported() && !refusal.blames_value(setting.value);
    let scope = if is_plain && refusal.wants_other_limit_name() { scope } else { Scope::Caller };
    match setting.path.as_str() {
        "max_tokens" if is_chat && setting.holder.get("max_completion_tokens").is_null() => {
            Some((Action::Rename("max_completion_tokens".into()), scope))
        }
        "max_completion_tokens" if setting.holder.get("max_tokens").is_null() => {
            Some((Action::Rename("max_tokens".into()), scope))
        }
        _ => refusal.says_unsupported().then_some((Action::Drop, scope)),
    }
}

/// The output room, from a message that gives the context and prompt sizes and perhaps the limit and their sum.
fn room_in_context(refusal: &RefusalText, asked: u64) -> Option<u64> {
    let sizes: Vec<_> = refusal.numbers().into_iter().map(|size| size as u64).filter(|size| *size > 0).collect();
    let is_sum = |size: &u64| sizes.iter().any(|other| other.checked_add(asked) == Some(*size));
    let prompt = sizes.iter().copied().filter(|size| *size != asked).min()?;
    let context = sizes.iter().copied().filter(|size| *size != asked && *size != prompt && !is_sum(size)).max();
    let room = context.unwrap_or(asked).checked_sub(prompt)?;
    (room as f64 >= LOWEST_LIMIT && room < asked).then_some(room)
}

/// Clamps to the nearest number in the message, if all its other numbers lie on one side of the value.
fn clamp(refusal: &RefusalText, setting: &Setting<'_>) -> Option<Action> {
    let value = setting.value.f64()?;
    let mut bounds = refusal.numbers();
    let is_quoted = bounds.contains(&value);
    bounds.retain(|bound| *bound != value);
    let below = bounds.iter().copied().filter(|bound| *bound < value).reduce(f64::max);
    let above = bounds.iter().copied().filter(|bound| *bound > value).reduce(f64::min);
    let counts_tokens = matches!(setting.kind, Kind::OutputLimit | Kind::ThinkingBudget);
    // If the value is an excluded end of the range, the only other number is the far end, which is a bad clamp.
    let is_an_end = is_quoted && bounds.len() == 1 && refusal.mentions(&["range", "between", "[", "]", "be in ("]);
    // A `top_k` of 0 or less means unlimited, so raising it to the minimum would do the opposite.
    let means_off = normalized(setting.key) == "topk" && value <= 0.0;
    if !counts_tokens && (is_an_end || means_off) {
        return None;
    }
    let is_exclusive = refusal.mentions(&["exclusive", "less than"]) && !refusal.mentions(&["equal"]);
    let number = |bound: f64| if bound.fract() == 0.0 { Some((bound as i64).into()) } else { Number::from_f64(bound) };
    match (below, above) {
        (Some(bound), _) if counts_tokens && bound >= LOWEST_LIMIT => {
            number(if is_exclusive { bound - 1.0 } else { bound }).map(Action::AtMost)
        }
        (Some(bound), None) if !counts_tokens => number(bound).map(Action::AtMost),
        (None, Some(bound)) if refusal.states_range() => number(bound).map(Action::AtLeast),
        _ => None,
    }
}

/// Picks another effort level to try. `None` if the model accepts no level at all.
fn other_effort(refusal: &RefusalText, asked: &str, unconditional: Scope) -> Option<(Action, Scope)> {
    let (low, high) = (effort_rank("low")?, effort_rank("high")?);
    let rank = effort_rank(asked);
    let offered: Vec<_> = (0..EFFORTS.len()).filter(|&at| Some(at) != rank && refusal.has_word(EFFORTS[at])).collect();
    let is_about_level = refusal.position(asked).is_some()
        || !offered.is_empty()
        || refusal.has_word("value")
        || refusal.mentions(&["this level", "that level"]);
    let rank = rank.unwrap_or(high + 1);
    if !is_about_level && (refusal.says_unknown_field() || (refusal.says_unsupported() && rank <= high)) {
        return None;
    }
    // A request for some reasoning is never rounded down to `none` while another level is offered.
    let lower = offered.iter().copied().rfind(|&at| (1..rank).contains(&at));
    let listed = lower.or(offered.iter().copied().find(|&at| at > rank)).or(offered.first().copied());
    let next = match rank {
        _ if !is_about_level && rank > high => Some(high),
        _ if rank > low => Some(rank - 1),
        _ => (rank < low).then_some(low),
    };
    let to = EFFORTS[listed.or(next)?];
    let to = if asked.bytes().all(|byte| byte.is_ascii_uppercase()) { to.to_ascii_uppercase() } else { to.to_owned() };
    Some((Action::Replace { from: asked.to_owned(), to }, if is_about_level { unconditional } else { Scope::Caller }))
}
