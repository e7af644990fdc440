//! Property tests on arbitrary input. The cases are seeded, so a failure is reproducible.

use fastrand::Rng;

use super::{provider::reply, streams::SAID, *};

/// The output without the ids and times that differ from run to run.
fn normalized(relayed: &Relayed) -> String {
    let blank = |text: &str, mark, length: usize| {
        let mut pieces = text.split(mark);
        pieces.next().into_iter().chain(pieces.map(|piece| piece.get(length..).unwrap_or(piece))).collect::<String>()
    };
    let times = ["\"created\":", "\"created_at\":", "\"completed_at\":"];
    times.into_iter().fold(blank(&relayed.text, "_wp0", 22), |text, mark| blank(&text, mark, 10))
}

#[test]
fn any_split_of_the_bytes_gives_the_same_output() {
    let mut rng = Rng::with_seed(1);
    for ((client, api), stream) in pairs().flat_map(|pair| [(pair, true), (pair, false)]) {
        let (provider, body, tidy) = (Provider::speaking(api), ask(client, true), reply(api, stream, &SAID, false));
        let expected = provider.answers(client, &body, &tidy);
        let untidy = tidy.replace('\n', "\r\n").replace("data: ", "data:");
        for (bytes, longest) in [(&tidy, 1), (&untidy, 1), (&tidy, 9), (&untidy, 9), (&tidy, 300), (&untidy, 300)] {
            let mut rest = bytes.as_bytes();
            let pieces = std::iter::from_fn(|| rest.split_off(..rng.usize(1..=longest).min(rest.len().max(1))));
            let relayed = provider.answers_in_pieces(client, &body, &pieces.collect::<Vec<_>>());
            assert_eq!(normalized(&relayed), normalized(&expected));
            assert_eq!(relayed.progress.usage, expected.progress.usage);
        }
    }
}

#[test]
fn a_stream_cut_before_its_stop_never_finishes() {
    for (client, api) in pairs() {
        let (provider, stream) = (Provider::speaking(api), reply(api, true, &SAID, false));
        let stop = ["finish_reason", "stop_reason", "response.completed"].iter().find_map(|mark| stream.find(mark));
        for cut in (0..stop.unwrap()).step_by(41) {
            let relayed = provider.answers_in_pieces(client, ask(client, true), &[&stream.as_bytes()[..cut]]);
            assert!(relayed.failure.is_some());
        }
    }
}

/// Replaces a value somewhere inside with one of another kind, or removes or repeats it.
fn mutate(value: &mut Value, rng: &mut Rng) {
    match value {
        Value::Array(items) if !items.is_empty() && rng.u8(..10) > 0 => {
            let at = rng.usize(..items.len());
            match rng.u8(..8) {
                0 => drop(items.remove(at)),
                1 => items.insert(rng.usize(..items.len()), items[at].clone()),
                _ => mutate(&mut items[at], rng),
            }
        }
        Value::Object(fields) if !fields.is_empty() && rng.u8(..10) > 0 => {
            let at = rng.usize(..fields.len());
            mutate(fields.values_mut().nth(at).unwrap(), rng);
        }
        _ => {
            let odd = json!([null, "", "é\"\\", "wp1:0:s:é:\\", "system", -1, u64::MAX, true, [], [null], {}, {"type": "text"}]);
            *value = odd[rng.usize(..list(&odd).len())].clone();
        }
    }
}

#[test]
fn no_reply_panics_and_whatever_is_written_is_json() {
    let mut rng = Rng::with_seed(2);
    for (client, api) in pairs() {
        let (provider, events) = (Provider::speaking(api), provider::events(api, &SAID, false));
        let shapes = [client::assemble(api, &events), events.into()];
        for _ in 0..150 {
            let (mut garbled, stream) = (shapes[rng.usize(..2)].clone(), rng.bool());
            (0..3).for_each(|_| mutate(&mut garbled, &mut rng));
            let text = if garbled.is_array() { sse(list(&garbled).to_vec()) } else { garbled.to_string() };
            let mut bytes = text.into_bytes();
            if rng.u8(..4) == 0 && !bytes.is_empty() {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..);
            }
            let relayed = provider.answers_in_pieces(client, ask(client, stream), &[&bytes]);
            relayed.events();
            assert!(stream || relayed.failure.is_some() || serde_json::from_str::<Value>(&relayed.text).is_ok());
        }
    }
}

#[test]
fn no_request_panics_and_whatever_is_sent_is_json() {
    let mut rng = Rng::with_seed(3);
    for (client, api) in pairs() {
        let (provider, tools) =
            (Provider::speaking(api), json!([{"type": "function", "name": "f", "function": {"name": "f"}}]));
        let first = asking(client, json!({"tools": tools, "max_tokens": 4000, "thinking": {"budget_tokens": 2000}}));
        let next =
            client::go_on(client, &first, &provider.answers(client, &first, &reply(api, true, &SAID, false)).body());
        for _ in 0..150 {
            let mut body = next.clone();
            mutate(&mut body, &mut rng);
            if body.is_object() {
                (0..3).for_each(|_| mutate(&mut body[history_field(client)], &mut rng));
            }
            let Ok(inbound) = Inbound::parse(client, body.to_string().into(), &HeaderMap::new()) else { continue };
            let _ = (inbound.images(), inbound.conversation_hint(), inbound.estimate_tokens());
            if let Ok(prepared) = provider.prepare(client, &body) {
                assert!(serde_json::from_slice::<Value>(&prepared.body).is_ok(), "{body}");
            }
        }
    }
}
