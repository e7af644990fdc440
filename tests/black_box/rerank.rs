//! `/v1/rerank` and `/v1/moderations`.

use serde_json::{Value, json};

use crate::support::{Reply, Waypost};

const CONFIG: &str = "
server: {admin_key: the-admin-key}
keys:
  ana: {key: key-of-ana, budget: {usd: 1, per: month}}
providers:
  cohere: {base_url: '${MOCK}/cohere/compatibility/v1', api_key: k, models: {r: {cost: {unit: 0.002}}}}
  jina: {base_url: '${MOCK}/jina/v1', api_key: k, models: {j: {cost: {input: 1000}}}}
  vllm: {base_url: '${MOCK}/vllm/v1'}
  bedrock: {base_url: '${MOCK}/bedrock', api_key: k}
  openai: {base_url: '${MOCK}/openai/v1', api_key: k}
routes:
  ranker: [{provider: cohere, model: r}, {provider: jina, model: j}]
fallback_providers: [{provider: vllm, model: other}]
routing: {retries: 0}
";
const ANA: [(&str, &str); 1] = [("x-api-key", "key-of-ana")];
const ADMIN: [(&str, &str); 1] = [("x-api-key", "the-admin-key")];

fn request(model: &str) -> Value {
    json!({"model": model, "query": "q", "documents": ["a", {"text": "b"}, "c"], "top_n": 2, "return_documents": true})
}

fn scores(more: Value) -> Reply {
    let mut reply = json!({"results": ([0.1, 0.9, 0.5].iter().enumerate().map(|(index, score)| json!({"index": index, "relevance_score": score})).collect::<Value>())});
    reply.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Reply::json(200, &reply)
}

#[tokio::test]
async fn every_provider_gives_the_same_ranking_and_is_billed_in_its_own_unit() {
    let waypost = Waypost::with(CONFIG).await;
    let billed = json!({"meta": {"billed_units": {"search_units": 2}}});
    waypost.mock.script(
        "cohere",
        [scores(billed), Reply::json(200, &json!({"results": [{"index": 7, "relevance_score": 1}]}))],
    );
    waypost.mock.script("jina", [scores(json!({"usage": {"total_tokens": 30}}))]);
    let expected = json!([
        {"index": 1, "relevance_score": 0.9, "document": {"text": "b"}},
        {"index": 2, "relevance_score": 0.5, "document": {"text": "c"}},
    ]);
    for (path, provider, usd) in [("/v1/rerank", "cohere", 0.004), ("/v2/rerank", "jina", 0.03)] {
        let answer = waypost.post(path, request("ranker"), &ANA).await;
        assert_eq!((answer.header("x-waypost-provider"), &answer.json()["results"]), (provider, &expected));
        assert_eq!(waypost.get("/admin/requests", &ADMIN).await.json()["requests"][0]["cost_usd"], usd);
    }
    let seen = waypost.mock.seen("cohere").remove(0);
    assert_eq!(seen.uri, "/cohere/v2/rerank");
    assert_eq!(seen.json(), json!({"query": "q", "documents": ["a", "b", "c"], "top_n": 2, "model": "r"}));
}

#[cfg(feature = "aws")]
#[tokio::test]
async fn bedrock_is_asked_through_invoke_model() {
    let waypost = Waypost::with(CONFIG).await;
    waypost.mock.script("bedrock", [scores(json!({}))]);
    let answer = waypost.post("/v1/rerank", request("bedrock:cohere.rerank-v3-5:0"), &ADMIN).await;
    let seen = waypost.mock.seen("bedrock").remove(0);
    assert_eq!(answer.json()["results"][0]["index"], 1);
    assert_eq!(
        (seen.uri.as_str(), &seen.json()["api_version"]),
        ("/bedrock/model/cohere.rerank-v3-5%3A0/invoke", &json!(2))
    );
}

#[tokio::test]
async fn the_model_changes_only_within_a_route_and_bad_input_is_named() {
    let waypost = Waypost::with(CONFIG).await;
    waypost.mock.script("jina", [Reply::error(503, "down")]);
    let mut chained = request("jina:j");
    chained["models"] = json!(["cohere:r"]);
    for request in [request("jina:j"), chained] {
        assert_eq!(waypost.post("/v1/rerank", request, &ADMIN).await.status, 502);
    }
    for (field, wrong) in
        [("documents", json!([])), ("documents", json!(vec!["a"; 10_001])), ("query", json!(null)), ("top_n", json!(0))]
    {
        let mut request = request("jina:j");
        request[field] = wrong;
        assert_eq!(waypost.post("/v1/rerank", request, &ADMIN).await.json()["error"]["param"], field);
    }
    assert_eq!(waypost.mock.calls(), ["jina", "jina"]);
}

#[tokio::test]
async fn a_moderation_has_a_default_model_and_is_never_an_empty_verdict() {
    let waypost = Waypost::with(&format!("{CONFIG}model: {{provider: openai, default: gpt-5.5}}")).await;
    let verdict = json!({"id": "modr-1", "results": [{"flagged": true}]});
    waypost.mock.script("openai", [Reply::json(200, &verdict), Reply::json(200, &json!({"results": []}))]);
    assert_eq!(waypost.post("/v1/moderations", json!({"input": "x"}), &ADMIN).await.json(), verdict);
    let seen = waypost.mock.seen("openai").remove(0);
    assert_eq!(
        (seen.uri.as_str(), &seen.json()["model"]),
        ("/openai/v1/moderations", &json!("omni-moderation-latest"))
    );
    assert_eq!(waypost.post("/v1/moderations", json!({"input": "x"}), &ADMIN).await.status, 502);
}
