//! Charges that a reply reports in addition to its token counts.
//!
//! Price lists give only the standard rate for text tokens. Everything else is priced here with a round figure that
//! errs on the high side, and the call's cost is then marked as an estimate.

use crate::wire::json::Json;

/// Millionths of a US dollar for one use of a tool that the provider runs.
const SEARCH_FEE: u32 = 10_000;
const OTHER_FEE: u32 = 35_000;
const IMAGE_FEE: u32 = 250_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Charges {
    /// The whole cost in billionths of a US dollar, if the provider states one. Otherwise 0.
    pub reported: u64,
    /// For tools that the provider ran, in millionths of a US dollar.
    pub fees: u32,
    /// The token prices as a percentage of the standard ones. `None` at the standard tier.
    pub price_percent: Option<u16>,
    /// Input and output tokens of audio or images. They are also in the usual counts.
    pub media_tokens: [u32; 2],
    /// Input and output tokens of a second model, such as an advisor. They are also in the usual counts.
    pub inner_tokens: [u32; 2],
}

impl Charges {
    /// Reads a `usage` object. Charges that it does not mention keep their values.
    pub(crate) fn read(&mut self, usage: Json<'_>) {
        for (key, value) in usage.fields() {
            match key.tag() {
                "cost" | "estimated_cost" if value.is_object() => {
                    let is_usd = matches!(value.get("currency").tag(), "" | "USD" | "usd");
                    self.report(value.get("total_cost").f64().filter(|_| is_usd));
                }
                "cost" | "estimated_cost" => {
                    // With the caller's own upstream key, `cost` is only the aggregator's commission.
                    let upstream = usage.get("cost_details").get("upstream_inference_cost").f64();
                    let upstream = upstream.filter(|_| usage.get("is_byok").bool() == Some(true));
                    self.report(value.f64().map(|cost| cost + upstream.unwrap_or_default()));
                }
                "cost_in_usd_ticks" => self.report(value.f64().map(|ticks| ticks / 1e10)),
                "service_tier" | "speed" => self.add_tier(value.tag()),
                "inference_geo" if !matches!(value.tag(), "" | "global" | "not_available") => self.raise_to(110),
                "server_tool_use" | "server_tool_use_details" => {
                    let uses = value.fields().filter(|(name, _)| name.tag().ends_with("_requests"));
                    let fees = uses.map(|(name, uses)| count(uses).saturating_mul(fee(name.tag())));
                    self.fees = self.fees.max(fees.fold(0, u32::saturating_add));
                }
                "prompt_tokens_details" | "input_tokens_details" => {
                    self.media_tokens[0] = count(value.get("audio_tokens"));
                }
                "completion_tokens_details" | "output_tokens_details" => {
                    self.media_tokens[1] =
                        count(value.get("audio_tokens")).saturating_add(count(value.get("image_tokens")));
                }
                _ => {}
            }
        }
    }

    /// Notes the service tier that a reply names. One that we don't know is taken to cost double.
    pub fn add_tier(&mut self, tier: &str) {
        let is_any = |names: &[&str]| names.iter().any(|name| tier.eq_ignore_ascii_case(name));
        if is_any(&["", "default", "standard", "auto", "on_demand"]) {
            return;
        }
        self.raise_to(match () {
            () if is_any(&["flex", "batch", "on_demand_flex"]) => 100,
            () if is_any(&["fast"]) => 600,
            () => 200,
        });
    }

    /// Notes uses of a tool that the provider ran, by the tool's name.
    pub fn add_tool_uses(&mut self, tool: &str, uses: u32) {
        self.fees = self.fees.saturating_add(fee(tool).saturating_mul(uses));
    }

    fn raise_to(&mut self, percent: u16) {
        self.price_percent = self.price_percent.max(Some(percent));
    }

    fn report(&mut self, usd: Option<f64>) {
        // A server that knows no price may say 0, which must not make a call free.
        if let Some(usd) = usd.filter(|usd| *usd > 0.0) {
            self.reported = ((usd * 1e9).round() as u64).max(1);
        }
    }
}

pub(crate) fn fee(tool: &str) -> u32 {
    match tool {
        _ if tool.starts_with("web_search") => SEARCH_FEE,
        _ if tool.starts_with("image_generation") => IMAGE_FEE,
        _ => OTHER_FEE,
    }
}

/// The type of a Responses item, if it is a hosted tool call. Calls that the client runs have a `call_id`.
pub(crate) fn hosted_call(item: Json<'_>) -> Option<&str> {
    Some(item.get("type").tag()).filter(|kind| kind.ends_with("_call") && item.get("call_id").is_null())
}

pub(crate) fn count(value: Json<'_>) -> u32 {
    value.u64().map_or(0, |count| count.try_into().unwrap_or(u32::MAX))
}
