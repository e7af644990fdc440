//! Schemas that a provider would refuse as they were written.

use super::*;

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn output(schema: &Value) -> Value {
    asking(Chat, json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema, "strict": true}}}))
}

fn tool(schema: &Value, strict: bool) -> Value {
    let function = json!({"name": "f", "parameters": schema, "strict": strict});
    asking(Chat, json!({"tools": [{"type": "function", "function": function}]}))
}

#[test]
fn a_union_at_a_tools_root_becomes_one_object() {
    let branch = |kind: &str, own: &str| json!({"type": "object", "properties": {"kind": {"const": kind}, own: {"type": "string"}}, "required": ["kind", own]});
    let schema =
        json!({"oneOf": [{"$ref": "#/$defs/Cat"}, branch("dog", "bark")], "$defs": {"Cat": branch("cat", "purr")}});
    for (provider, model, place) in [
        (Messages, "m", "/tools/0/input_schema"),
        (Responses, "m", "/tools/0/parameters"),
        (Chat, "gpt-5.2", "/tools/0/function/parameters"),
    ] {
        let (sent, changes) = Provider::serving(provider, model).gets(Chat, tool(&schema, false));
        let fitted = sent.pointer(place).unwrap();
        assert_eq!([&fitted["type"], &fitted["oneOf"]], [&json!("object"), &Value::Null]);
        assert_eq!(fitted["required"], json!(["kind"]));
        assert_eq!(fitted["properties"]["kind"], json!({"anyOf": [{"const": "cat"}, {"const": "dog"}]}));
        assert!(fitted["description"].as_str().unwrap().contains(r#"(kind="cat", purr) or (kind="dog", bark)"#));
        assert!(changes.contains(&"rewrote:tool_schema".into()));
    }
    assert!(Provider::speaking(Chat).gets(Chat, tool(&schema, false)).1.is_empty());
}

#[test]
fn a_reference_into_a_merged_branch_still_leads_somewhere() {
    let schema = json!({"anyOf": [object(json!({"a": {"type": "integer"}})), object(json!({"b": {"$ref": "#/anyOf/0/properties/a"}}))]});
    let (sent, _) = Provider::speaking(Messages).gets(Chat, tool(&schema, false));
    let fitted = &sent["tools"][0]["input_schema"];
    let reference = fitted["properties"]["b"]["$ref"].as_str().unwrap();
    assert_eq!(fitted.pointer(&reference[1..]), Some(&json!({"type": "integer"})));
}

#[test]
fn an_older_drafts_words_are_respelt() {
    let schema = object(json!({
        "pair": {"type": "array", "items": [{"type": "string"}]},
        "n": {"type": "number", "minimum": 0, "exclusiveMinimum": true, "nullable": true},
    }));
    let expected = object(json!({
        "pair": {"type": "array", "items": {}, "prefixItems": [{"type": "string"}]},
        "n": {"type": ["number", "null"], "exclusiveMinimum": 0},
    }));
    assert_eq!(Provider::speaking(Messages).gets(Chat, tool(&schema, false)).0["tools"][0]["input_schema"], expected);
}

#[test]
fn a_refused_constraint_moves_into_the_description() {
    let schema = object(json!({"minimum": {"type": "integer", "minimum": 1, "description": "Age."}}));
    let mut expected = object(json!({"minimum": {"type": "integer", "description": "Age.\n\n{\"minimum\":1}"}}));
    expected["additionalProperties"] = false.into();
    let forwarded = asking(Messages, json!({"output_config": {"format": {"type": "json_schema", "schema": schema}}}));
    for (client, request) in [(Chat, output(&schema)), (Messages, forwarded)] {
        let (sent, changes) = Provider::serving(Messages, "claude-opus-5").gets(client, request);
        assert_eq!(sent["output_config"]["format"]["schema"], expected);
        assert_eq!(changes[0], "rewrote:output_schema");
    }
}

#[test]
fn a_schema_that_would_lose_its_meaning_skips_the_target_or_the_strictness() {
    for (property, reason) in [
        (json!({"type": "array", "items": {"$ref": "#"}}), "recursive"),
        (json!({"type": "object", "additionalProperties": {"type": "integer"}}), "arbitrary keys"),
        (json!({}), "any type"),
        (json!({"$ref": "https://example.com/a"}), "leads to nothing"),
    ] {
        let schema = object(json!({"a": property}));
        assert!(Provider::speaking(Messages).refuses(Chat, output(&schema)).contains(reason));
        let (sent, changes) = Provider::speaking(Messages).gets(Chat, tool(&schema, true));
        assert_eq!(sent["tools"][0], json!({"name": "f", "input_schema": schema}));
        assert_eq!(changes, ["dropped:strict"]);
        let (sent, changes) = Provider::speaking(Responses).gets(Chat, output(&schema));
        assert_eq!((&sent["text"]["format"]["schema"], changes), (&schema, vec!["dropped:strict".into()]));
    }
}

#[test]
fn references_that_multiply_are_not_expanded() {
    let link = |to: usize| json!({"$ref": format!("#/$defs/d{to}")});
    let mut definitions: JsonObject =
        (0..15).map(|at| (format!("d{at}"), json!({"allOf": vec![link(at + 1); 8]}))).collect();
    definitions.insert("d15".into(), object(json!({})));
    let schema = json!({"$ref": "#/$defs/d0", "$defs": definitions});
    assert!(Provider::speaking(Messages).refuses(Chat, output(&schema)).contains("repeats too much"));
    assert_eq!(Provider::speaking(Messages).gets(Chat, tool(&schema, false)).0["tools"][0]["input_schema"], schema);
}

#[test]
fn a_forwarded_tool_is_changed_only_for_a_model_that_would_refuse_it() {
    let bare = json!({"type": "object"});
    let request = asking(Messages, json!({"tools": [{"name": "f", "input_schema": bare}]}));
    assert!(Provider::serving(Messages, "claude-opus-5").gets(Messages, request).1.is_empty());
    let (sent, _) = Provider::serving(Chat, "gpt-4.1").gets(Chat, tool(&bare, false));
    assert_eq!(sent["tools"][0]["function"]["parameters"], object(json!({})));
}

#[test]
fn a_pattern_with_a_unicode_class_moves_into_the_description() {
    let name = json!({"type": "string", "pattern": r"^[^\p{Cc}]+$"});
    let schema = object(json!({"name": name, "id": {"type": "string", "pattern": "^a$"}}));
    let (sent, changes) = Provider::serving(Responses, "m").gets(Chat, tool(&schema, false));
    let fitted = &sent["tools"][0]["parameters"]["properties"];
    assert!(fitted["name"]["pattern"].is_null() && fitted["name"]["description"].as_str().unwrap().contains(r"\p{Cc}"));
    assert!(fitted["id"]["pattern"] == "^a$" && changes.contains(&"rewrote:tool_schema".into()));
}

#[test]
fn more_tools_than_chat_takes_go_to_responses() {
    for (count, needs_responses) in [(128, false), (129, true)] {
        let tools = vec![json!({"type": "function", "function": {"name": "f"}}); count];
        let inbound = parse(Chat, json!({"messages": [], "tools": tools, "reasoning_effort": "none"}));
        assert_eq!(inbound.needs_responses("gpt-5.4", &ModelInfo::default(), &JsonObject::new()), needs_responses);
    }
}
