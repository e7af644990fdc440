//! The price of an image or a second of video, by the size and quality that a request asks for.
//!
//! `cost.unit` is the price at standard quality and up to about a megapixel. `cost.variants` lists other prices. A
//! larger size or a higher quality that is not listed is estimated on the high side.

use waypost_config::Cost;
use waypost_providers::{Api, Inbound};

const STANDARD_PIXELS: f64 = 1024.0 * 1024.0;
/// For a size that is not written `WIDTHxHEIGHT`, such as `4K`.
const UNKNOWN_SIZE_FACTOR: f64 = 4.0;
const HD_FACTOR: f64 = 2.0;
/// For `high`, and for any quality that we don't know.
const HIGH_QUALITY_FACTOR: f64 = 4.0;

#[derive(Clone)]
pub(crate) struct Variant {
    quality: String,
    size: String,
}

impl Variant {
    pub(crate) fn of(inbound: &Inbound) -> Option<Box<Self>> {
        let field = |name| inbound.setting(name).map(|text| format!("{:.64}", text.trim().to_lowercase()));
        let variant =
            || Self { quality: field("quality").unwrap_or_default(), size: field("size").unwrap_or_default() };
        matches!(inbound.api(), Api::Media(_)).then(|| Box::new(variant()))
    }

    /// US dollars for one unit, and whether that is an estimate.
    pub(crate) fn price(&self, prices: &Cost) -> (f64, bool) {
        let listed = |name: &str, factor: f64| Some((*prices.variants.get(name)?, factor));
        let (usd, factor) = listed(&format!("{} {}", self.quality, self.size), 1.0)
            .or_else(|| listed(&self.quality, self.size_factor()))
            .or_else(|| listed(&self.size, self.quality_factor()))
            .unwrap_or((prices.unit.unwrap_or_default(), self.size_factor() * self.quality_factor()));
        (usd * factor, usd > 0.0 && factor > 1.0)
    }

    fn size_factor(&self) -> f64 {
        let sides = self.size.split_once('x').and_then(|(a, b)| a.parse::<u32>().ok().zip(b.parse::<u32>().ok()));
        match sides {
            Some((width, height)) => (f64::from(width) * f64::from(height) / STANDARD_PIXELS).ceil().max(1.0),
            None if matches!(&*self.size, "" | "auto") => 1.0,
            None => UNKNOWN_SIZE_FACTOR,
        }
    }

    fn quality_factor(&self) -> f64 {
        match &*self.quality {
            "" | "auto" | "standard" | "low" | "medium" => 1.0,
            "hd" => HD_FACTOR,
            _ => HIGH_QUALITY_FACTOR,
        }
    }
}
