//! Provider preferences: a request's `provider` object, as OpenRouter defines it, and the config's `provider_routing`.

use serde::Deserialize;
use serde_json::Value;
use waypost_config::{JsonObject, Strategy};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Preferences {
    pub(crate) order: Option<Vec<String>>,
    pub(crate) only: Option<Vec<String>>,
    pub(crate) ignore: Option<Vec<String>>,
    pub(crate) allow_fallbacks: Option<bool>,
    pub(crate) require_parameters: Option<bool>,
    pub(crate) zdr: Option<bool>,
    pub(crate) data_collection: Option<DataCollection>,
    #[serde(skip)]
    pub(crate) sort: Option<Strategy>,
    /// In US dollars, by what is priced, such as `prompt`.
    #[serde(skip)]
    pub(crate) max_price: Vec<(String, f64)>,
    /// A key that may restrict the choice in a way that Waypost can't check.
    #[serde(skip)]
    pub(crate) unchecked: Option<String>,
    /// The whole object, for an aggregator to apply among its own providers.
    #[serde(skip)]
    pub(crate) object: JsonObject,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DataCollection {
    Allow,
    Deny,
}

/// The keys that are applied, or that only express a wish.
#[rustfmt::skip]
const KNOWN_KEYS: [&str; 11] = [
    "order", "only", "ignore", "allow_fallbacks", "require_parameters", "zdr", "data_collection", "sort", "max_price",
    "preferred_min_throughput", "preferred_max_latency",
];
const MAX_NAMES: usize = 256;

impl Preferences {
    /// Adds the caller's preferences to the operator's. The caller's order wins, but it can't lift a restriction.
    pub(crate) fn merge(operators: &JsonObject, callers: JsonObject) -> Result<Self, String> {
        let mut merged = Self::parse(operators.clone())?.object;
        for (key, asked) in Self::parse(callers)?.object {
            let value = match (key.as_str(), merged.get(&key), asked) {
                ("only", Some(Value::Array(set)), Value::Array(asked)) => {
                    let both: Vec<_> = asked.into_iter().filter(|it| set.iter().any(|own| is_same(own, it))).collect();
                    if both.is_empty() {
                        return Err("`only` names no provider that the operator's `provider_routing` allows".to_owned());
                    }
                    both.into()
                }
                ("ignore", Some(Value::Array(set)), Value::Array(asked)) => {
                    set.iter().cloned().chain(asked.into_iter().filter(|it| !set.contains(it))).collect()
                }
                ("max_price", Some(Value::Object(set)), Value::Object(mut asked)) => {
                    for (kind, limit) in set {
                        if asked.get(kind).and_then(price).is_none_or(|own| Some(own) > price(limit)) {
                            asked.insert(kind.clone(), limit.clone());
                        }
                    }
                    asked.into()
                }
                // With no fallbacks allowed, `order` is itself a restriction.
                ("order", ..) if operators.get("allow_fallbacks") == Some(&false.into()) => continue,
                ("order" | "sort", _, asked) | (_, None, asked) => asked,
                ("allow_fallbacks", Some(set), asked) => (*set == true && asked == true).into(),
                (_, Some(set), asked) => {
                    if *set == false || set == "allow" {
                        asked
                    } else {
                        set.clone()
                    }
                }
            };
            merged.insert(key, value);
        }
        Self::parse(merged)
    }

    pub(crate) fn parse(mut object: JsonObject) -> Result<Self, String> {
        object.retain(|_, value| !value.is_null() && value != "" && value.as_array().is_none_or(|it| !it.is_empty()));
        // One key at a time, so that the message can name it.
        for (key, value) in &object {
            if value.as_array().is_some_and(|names| names.len() > MAX_NAMES) {
                return Err(format!("`{key:.40}` has more than {MAX_NAMES} entries"));
            }
            let alone = JsonObject::from_iter([(key.clone(), value.clone())]);
            Self::deserialize(alone).map_err(|error| format!("`{key}` is wrong: {:.200}", error.to_string()))?;
        }
        let sort = object.get("sort").map(|sort| sort.get("by").unwrap_or(sort)).filter(|by| !by.is_null());
        let sort = match sort.map(|by| by.as_str().unwrap_or(if by.is_object() { "none" } else { "" })) {
            Some("" | "cheapest" | "fastest") => return Err("`sort` must be `price`, `latency` or `throughput`".into()),
            Some("price") => Some(Strategy::Cheapest),
            Some("latency" | "throughput") => Some(Strategy::Fastest),
            // An aggregator may know other orders, and an order is only a wish.
            _ => None,
        };
        let wrong_price = || "`max_price` must map names to US dollars, such as {\"prompt\": 1, \"completion\": 2}";
        let prices = object.get("max_price").map(|it| it.as_object().ok_or_else(wrong_price)).transpose()?;
        let prices = prices.into_iter().flatten().filter(|(_, limit)| !limit.is_null());
        let max_price = prices.map(|(kind, limit)| Some((kind.clone(), price(limit)?))).collect::<Option<_>>();
        let unchecked = object.iter().find(|(key, value)| !KNOWN_KEYS.contains(&key.as_str()) && **value != false);
        let (max_price, unchecked) = (max_price.ok_or_else(wrong_price)?, unchecked.map(|(key, _)| key.clone()));
        let listed = Self::deserialize(&object).map_err(|error| error.to_string())?;
        Ok(Self { sort, max_price, unchecked, object, ..listed })
    }

    /// Whether only the first target may be tried.
    pub fn forbids_fallback(&self) -> bool {
        self.allow_fallbacks == Some(false) && self.order.is_none()
    }

    /// Whether it limits who may see the prompt.
    pub fn limits_readers(&self) -> bool {
        self.only.is_some() || self.ignore.is_some() || self.zdr == Some(true) || self.denies_data_collection()
    }

    pub(crate) fn denies_data_collection(&self) -> bool {
        self.data_collection == Some(DataCollection::Deny)
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    one.as_str().zip(other.as_str()).is_some_and(|(one, other)| one.eq_ignore_ascii_case(other))
}

fn price(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|price: &f64| *price >= 0.0)
}
