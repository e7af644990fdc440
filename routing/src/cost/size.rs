//! Estimates a request's size and cost, and the output limit that fits a key's remaining budget.

use waypost_config::Cost;
use waypost_providers::{Api, Inbound, Usage, media::Media};
use waypost_registry::store::Money;

use crate::{cost::variant::Variant, plan::Target, upstream::client::UpstreamClient};

/// Assumed when neither the client nor the model's metadata limits the output.
const UNLIMITED_OUTPUT_TOKENS: u64 = 128_000;
/// Longer than most answers. An ordinary call has this many tokens of input, and as many of output.
pub(crate) const ORDINARY_TOKENS: u64 = 4096;
/// A limit lower than this leaves no useful answer.
const LEAST_OUTPUT_TOKENS: u64 = 256;

/// A recording's length is estimated at 128 kbit/s, but speech is still clear at an eighth of that rate.
const MAX_COMPRESSION: u64 = 8;

/// How many hosted tool calls to assume if the request sets no limit.
const USUAL_HOSTED_USES: u64 = 5;
const HOSTED_USE_USD: f64 = 0.01;

/// Waypost's own estimate of a request's size.
#[derive(Clone, Default)]
pub struct RequestSize {
    pub prompt_tokens: u64,
    /// The images, seconds or characters of a media request.
    pub units: u64,
    ordinary_units: Option<u64>,
    /// An upper bound on `units`, since a recording can be longer than its size suggests.
    pub most_units: u64,
    pub(crate) variant: Option<Box<Variant>>,
    max_output: Option<u64>,
    choices: u64,
    pub(crate) streams: bool,
    /// Whether the caller's key has a budget.
    pub is_budgeted: bool,
    /// The request asks for a premium tier or a search, so a cost at the list price is only an estimate.
    pub(crate) has_unlisted_price: bool,
    pub(crate) always_searches: bool,
    /// How many times the provider may run a hosted tool, such as web search. 0 if the request has none.
    pub hosted_uses: u64,
    /// The output limit, if set, of an inner model: one that the request asks the provider to call, such as an advisor.
    inner_output: Option<u64>,
}

/// The cost of an ordinary call, which is the most by which a key may exceed its budget.
pub fn ordinary_cost(prices: &Cost) -> Money {
    Money::of(&Usage { input: ORDINARY_TOKENS, output: ORDINARY_TOKENS, ..Usage::default() }, prices)
}

impl RequestSize {
    pub fn of(inbound: &Inbound) -> Self {
        let (inner_output, uses) = inbound.inner_limits();
        let is_recording = matches!(inbound.api(), Api::Media(Media::Transcription | Media::Translation));
        Self {
            hosted_uses: if inbound.has_hosted_work() { uses.unwrap_or(USUAL_HOSTED_USES).max(1) } else { 0 },
            inner_output,
            prompt_tokens: inbound.estimate_tokens(),
            units: inbound.units(),
            most_units: inbound.units().saturating_mul(if is_recording { MAX_COMPRESSION } else { 1 }),
            variant: Variant::of(inbound),
            ordinary_units: inbound.api().media().map(Media::ordinary_units),
            max_output: inbound.max_output(),
            choices: inbound.choices(),
            streams: inbound.streams(),
            is_budgeted: false,
            has_unlisted_price: inbound.unpriced_option().is_some(),
            always_searches: inbound.always_searches(),
        }
    }

    pub fn ordinary_units(&self) -> u64 {
        self.ordinary_units.unwrap_or_default()
    }

    /// The most output tokens that the call can produce, over all its choices.
    pub fn most_output(&self, target: &Target) -> u64 {
        self.choice_limit(target).saturating_mul(self.choices)
    }

    /// The same, if each choice is also limited to `tokens`.
    pub(crate) fn output_up_to(&self, tokens: u64, target: &Target) -> u64 {
        self.choice_limit(target).min(tokens).saturating_mul(self.choices)
    }

    /// What the call is charged if this process dies during it: an uncached prompt, and the whole output limit.
    pub fn crash_cost(&self, target: &Target, prices: &Cost) -> Money {
        let output = self.output_up_to(if self.ordinary_units.is_some() { ORDINARY_TOKENS } else { u64::MAX }, target);
        let usage = Usage { input: self.prompt_tokens, output, ..Usage::default() };
        Money::of(&usage, prices) + self.units_cost(self.most_units, prices)
    }

    /// The price of this many images, seconds or characters, at the size and quality that the request asks for.
    pub fn units_cost(&self, units: u64, prices: &Cost) -> Money {
        let each = self.variant.as_ref().map_or(prices.unit.unwrap_or_default(), |variant| variant.price(prices).0);
        Money::from_usd(each * units as f64)
    }

    /// Whether a budget pays for a call that the provider may finish, and bill in full, after we disconnect.
    pub(crate) fn may_bill_after_disconnect(&self, target: &Target) -> bool {
        let stops = self.streams && target.client().is_ok_and(|client| client.quirks.stops_on_disconnect == Some(true));
        self.is_budgeted && self.units == 0 && !stops && target.prices().is_some_and(|prices| prices.output > 0.0)
    }

    /// What hosted tools and inner models can add. A lower limit on the output bounds neither.
    pub fn added_cost(&self, target: &Target, prices: &Cost) -> Money {
        if *prices == Cost::default() {
            return Money(0);
        }
        let calls = (target.inner_prices.len() as u64).saturating_mul(self.hosted_uses.max(1));
        let output = self.inner_output.unwrap_or_else(|| self.choice_limit(target).min(ORDINARY_TOKENS));
        let [input, output] = [self.prompt_tokens, output].map(|tokens| tokens.saturating_mul(calls));
        Money::of(&Usage { input, output, ..Usage::default() }, prices)
            + Money::from_usd(HOSTED_USE_USD * self.hosted_uses as f64)
    }

    /// The output limit that keeps a call within what is `left` of a budget, or `None` if its own limit already does.
    ///
    /// A call may exceed the budget by the lesser of `left` and an ordinary call's cost. If a larger call can't be
    /// limited enough, the error holds what it could cost.
    pub(crate) fn output_cap(&self, target: &Target, left: Money) -> Result<Option<u64>, Money> {
        let Some(prices) = target.highest_prices() else { return Ok(None) };
        // Each prompt in a batch has its own context window.
        let contexts =
            target.info.context_length.filter(|_| self.choices > 0).map(|it| it.saturating_mul(self.choices));
        let (prompt, added) = (self.prompt_tokens.min(contexts.unwrap_or(u64::MAX)), self.added_cost(target, &prices));
        let cost = |output| Money::of(&Usage { input: prompt, output, ..Usage::default() }, &prices) + added;

        if let Some(ordinary_units) = self.ordinary_units {
            let ordinary = Money::of_units(ordinary_units, &prices) + ordinary_cost(&prices);
            let likely = self.crash_cost(target, &prices);
            return if likely <= ordinary || likely <= left + left.min(ordinary) { Ok(None) } else { Err(likely) };
        }
        let (allowed, most) = (left + left.min(ordinary_cost(&prices)), cost(self.most_output(target)));
        if most <= allowed {
            return Ok(None);
        }
        if (prompt > ORDINARY_TOKENS || added > Money(0)) && cost(0) > allowed {
            return Err(most);
        }
        let per_million = (cost(1_000_000) - cost(0)).0.unsigned_abs();
        let affordable = u128::from((left - cost(0)).0.max(0).unsigned_abs()) * 1_000_000;
        let Some(each) = affordable.checked_div(u128::from(per_million) * u128::from(self.choices)) else {
            return Ok(None);
        };
        let each = u64::try_from(each).unwrap_or(u64::MAX).max(LEAST_OUTPUT_TOKENS);
        // A request for several choices is refused rather than given many truncated answers.
        let is_cut_short = self.choices > 1 && cost(self.output_up_to(ORDINARY_TOKENS, target)) > allowed;
        match each < self.choice_limit(target) {
            _ if is_cut_short => Err(most),
            true if !target.client().is_ok_and(UpstreamClient::sends_output_limit) => Err(most),
            is_lower => Ok(is_lower.then_some(each)),
        }
    }

    fn choice_limit(&self, target: &Target) -> u64 {
        let limit = target.info.max_output_tokens.or(target.info.context_length);
        let asked = self.max_output.filter(|_| target.client().is_ok_and(UpstreamClient::sends_output_limit));
        asked.into_iter().chain(limit).min().unwrap_or(UNLIMITED_OUTPUT_TOKENS)
    }
}
