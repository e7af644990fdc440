//! Filters the metrics for unauthenticated readers of a server that has keys. Key names and spending are removed.

use std::collections::BTreeMap;

use prometheus::proto::{Counter, Metric, MetricFamily, MetricType};

const KEY_LABEL: &str = "key";

/// A counter is summed over the keys. Any other metric that names a key is left out.
pub(super) fn without_keys(mut family: MetricFamily) -> Option<MetricFamily> {
    // Prices are public, so token counts would reveal the spending too.
    if family.name().split('_').any(|word| matches!(word, "usd" | "tokens")) {
        return None;
    }
    let names_key = |metric: &Metric| metric.get_label().iter().any(|label| label.name() == KEY_LABEL);
    if !family.get_metric().iter().any(names_key) {
        return Some(family);
    }
    if family.get_field_type() != MetricType::COUNTER {
        return None;
    }
    let mut sums = BTreeMap::<Vec<(String, String)>, Metric>::new();
    for mut metric in family.take_metric() {
        let mut labels = metric.take_label();
        labels.retain(|label| label.name() != KEY_LABEL);
        let id = labels.iter().map(|label| (label.name().to_owned(), label.value().to_owned())).collect();
        let sum = sums.entry(id).or_insert_with(|| Metric::from_label(labels));
        let mut counter = Counter::default();
        counter.set_value(sum.get_counter().get_value() + metric.get_counter().get_value());
        sum.set_counter(counter);
    }
    family.set_metric(sums.into_values().collect());
    Some(family)
}
