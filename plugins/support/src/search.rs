//! Full-text ranking, by BM25.

use std::collections::HashMap;

use waypost_registry::Note;

/// BM25's usual `k1` and `b`.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

/// The best `limit` notes that share a word with the query. Ties keep their order, and a blank query matches all.
pub fn best(notes: Vec<Note>, query: &str, limit: usize) -> Vec<Note> {
    if query.trim().is_empty() {
        return notes.into_iter().take(limit).collect();
    }
    let mut holders: HashMap<_, _> = words(query).into_iter().map(|word| (word, 0.0)).collect();
    let mut texts: Vec<_> = notes.iter().map(|note| words(&note.text)).collect();
    for text in &mut texts {
        text.sort_unstable();
        for same in text.chunk_by(PartialEq::eq) {
            holders.get_mut(&same[0]).into_iter().for_each(|count| *count += 1.0);
        }
    }
    let total = texts.len() as f64;
    let mean_length = texts.iter().map(Vec::len).sum::<usize>() as f64 / total;
    let score = |text: &Vec<String>| -> f64 {
        let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * text.len() as f64 / mean_length);
        let weigh = |same: &[String]| {
            let (holders, times) = (*holders.get(&same[0])?, same.len() as f64);
            Some(f64::ln_1p((total - holders + 0.5) / (holders + 0.5)) * times / (times + damping))
        };
        text.chunk_by(PartialEq::eq).filter_map(weigh).sum()
    };
    let mut scored: Vec<_> = texts.iter().map(score).zip(notes).filter(|(score, _)| *score > 0.0).collect();
    scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    scored.into_iter().take(limit).map(|(_, note)| note).collect()
}

/// In a script that has no spaces, each character counts as a word.
fn words(text: &str) -> Vec<String> {
    let stands_alone = |c| matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}');
    let text = text.to_lowercase();
    let spaced = text.split(|c: char| !c.is_alphanumeric() || stands_alone(c)).filter(|word| !word.is_empty());
    spaced.map(stem).chain(text.matches(stands_alone)).map(str::to_owned).collect()
}

/// A crude stemmer, which is enough for `deploys` to match `deployed`.
fn stem(word: &str) -> &str {
    let without = |ending| word.strip_suffix(ending).filter(|stem: &&str| stem.len() >= 3);
    ["ing", "ed", "es", "e", "s"].into_iter().find_map(without).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(query: &str) -> Vec<String> {
        let texts = ["The release is on Friday", "The cache was deployed", "The cache is cold", "会议在星期五", "ÜBER"];
        let notes = texts.iter().enumerate().map(|(id, text)| Note { id: id.to_string(), text: (*text).to_owned() });
        best(notes.collect(), query, 2).into_iter().map(|note| note.id).collect()
    }

    #[test]
    fn rare_words_count_most_in_any_form_and_script() {
        assert_eq!(found("the cold caches"), ["2", "1"]);
        assert_eq!(found("deploys"), ["1"]);
        assert_eq!(found("会议"), ["3"]);
        assert_eq!(found("über"), ["4"]);
    }

    #[test]
    fn a_query_is_only_words_and_a_blank_one_gives_the_latest() {
        assert!(found("\"*' OR %").is_empty());
        assert_eq!(found(" "), ["0", "1"]);
        assert!(best(Vec::new(), "cache", 2).is_empty());
    }
}
