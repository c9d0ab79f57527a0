//! How names find models, and what is known about them.

use api::{Code, ServiceTier, Thinking, Usage};

use super::*;

fn local(mut config: Value) -> Result<Catalog, String> {
    config["providers"] = json!({ "local": { "api": "openai-chat", "base_url": "http://models.invalid/v1" } });
    catalog(config, &[])
}

fn resolved(catalog: &Catalog, name: &str) -> Result<String, Code> {
    catalog.resolve(name).map(|model| model.id().to_owned()).map_err(|error| error.code)
}

#[test]
fn a_name_is_an_id_an_alias_or_a_part_that_only_one_model_has() {
    let models = json!({ "local/coder": {}, "local/coder-mini": {}, "local/org/writer": {} });
    let catalog = local(json!({ "models": models, "aliases": { "Fast": "mini", "haiku": "fast" } })).unwrap();
    for (name, id) in [
        ("local/anything", "local/anything"),
        ("coder", "local/coder"),
        ("org/Writer", "local/org/writer"),
        (" fast ", "local/coder-mini"),
        ("haiku", "local/coder-mini"),
    ] {
        assert_eq!(resolved(&catalog, name).as_deref(), Ok(id));
    }
    for name in ["code", "sonnet", "nobody/nothing", "local/", "", "local/a\0", &"local/x".repeat(99)] {
        assert_eq!(resolved(&catalog, name), Err(Code::UnknownModel), "{name}");
    }
    assert!(catalog.resolve("code").unwrap_err().detail.ends_with("local/coder, local/coder-mini"));
}

#[test]
fn each_variable_defines_a_provider_with_a_default_model() {
    for (variable, value, endpoint) in [
        ("ANTHROPIC_API_KEY", KEY, "https://api.anthropic.com/v1/messages"),
        ("ANTHROPIC_BASE_URL", "http://a.invalid/proxy/", "http://a.invalid/proxy/v1/messages"),
        ("ANTHROPIC_BASE_URL", "http://a.invalid/v1", "http://a.invalid/v1/messages"),
        ("OPENAI_API_KEY", KEY, "https://api.openai.com/v1/responses"),
        ("OPENAI_BASE_URL", "http://a.invalid", "http://a.invalid/v1/responses"),
        ("OPENROUTER_API_KEY", KEY, "https://openrouter.ai/api/v1/chat/completions"),
        ("OPENROUTER_BASE_URL", "http://a.invalid/v1", "http://a.invalid/v1/chat/completions"),
        ("GEMINI_API_KEY", KEY, "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
        ("GEMINI_BASE_URL", "http://a.invalid/x?v=1", "http://a.invalid/x/chat/completions?v=1"),
        ("ANTHROPIC_AUTH_TOKEN", KEY, "https://api.anthropic.com/v1/messages"),
        ("GOOGLE_API_KEY", KEY, "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
        ("DEEPSEEK_API_KEY", KEY, "https://api.deepseek.com/v1/chat/completions"),
        ("XAI_API_KEY", KEY, "https://api.x.ai/v1/chat/completions"),
        ("MISTRAL_API_KEY", KEY, "https://api.mistral.ai/v1/chat/completions"),
        ("GROQ_API_KEY", KEY, "https://api.groq.com/openai/v1/chat/completions"),
        ("OLLAMA_HOST", "0.0.0.0", "http://127.0.0.1:11434/v1/chat/completions"),
        ("OLLAMA_HOST", "[::1]:99", "http://[::1]:99/v1/chat/completions"),
        ("OLLAMA_HOST", "https://a.invalid", "https://a.invalid/v1/chat/completions"),
    ] {
        assert!(provider_variables().any(|name| name == variable));
        let model = catalog(json!({}), &[(variable, value)]).unwrap().default_model().unwrap();
        assert_eq!(model.provider().endpoint.as_str(), endpoint);
        assert_eq!(model.has_price(), variable != "OLLAMA_HOST", "{model:?}");
    }
}

#[test]
fn the_default_is_the_chosen_model_or_the_only_entry_or_the_first_providers() {
    let default =
        |catalog: Result<Catalog, String>| catalog.unwrap().default_model().map(|model| model.id().to_owned());
    let both = [("GEMINI_API_KEY", KEY), ("OPENAI_API_KEY", KEY), ("ANTHROPIC_API_KEY", " ")];
    assert!(default(catalog(json!({}), &both)).unwrap().starts_with("openai/"));
    let chosen = [("OLLAMA_HOST", "a.invalid"), ("SUBAGENTD_DEFAULT_MODEL", "tiny:1b")];
    assert_eq!(default(catalog(json!({}), &chosen)).unwrap(), "ollama/tiny:1b");
    assert_eq!(default(local(json!({ "models": { "local/only": {} } }))).unwrap(), "local/only");
    for (catalog, advice) in [(local(json!({})), "default_model"), (catalog(json!({}), &[]), "ANTHROPIC_API_KEY")] {
        let error = default(catalog).unwrap_err();
        assert!(error.code == Code::NoModel && error.detail.contains(advice), "{error}");
    }
}

#[test]
fn claudes_short_names_and_dated_ids_resolve_at_anthropic() {
    let catalog = catalog(json!({}), &[("ANTHROPIC_API_KEY", KEY)]).unwrap();
    for name in ["sonnet", "opus", "haiku", "haiku-4.5", "claude-sonnet-4-5-20250929"] {
        let model = catalog.resolve(name).unwrap();
        assert!(model.id().contains(&name.replace('.', "-")) && model.context_window() >= 200_000, "{model:?}");
    }
    let defaults: Vec<_> = catalog.list().into_iter().filter(|model| model.default).collect();
    assert!(matches!(&defaults[..], [only] if only.aliases == ["sonnet"] && only.price.is_some()));
}

#[test]
fn a_mistake_in_the_configuration_is_named() {
    let provider =
        |url, headers| json!({ "providers": { "p": { "api": "anthropic", "base_url": url, "headers": headers } } });
    for (catalog, named) in [
        (local(json!({ "default_model": "lokal/x" })), "default_model"),
        (local(json!({ "aliases": { "a": "b", "b": "a" } })), "aliases.a"),
        (local(json!({ "models": { "coder": {} } })), "provider/id"),
        (local(json!({ "models": { "local/x": { "context_window": 0 } } })), "context_window"),
        (local(json!({ "models": { "local/x": { "price": { "input": -1, "output": 1 } } } })), "price"),
        (catalog(provider("a.invalid:80", json!({})), &[]), "base_url"),
        (catalog(provider("http://a.invalid", json!({ "x-a": "b\nc" })), &[]), "x-a"),
    ] {
        let problem = catalog.err().unwrap();
        assert!(problem.contains(named), "{problem}");
    }
}

#[test]
fn a_provider_without_its_key_says_which_variable_to_set() {
    let config =
        json!({ "providers": { "p": { "api": "anthropic", "base_url": "http://a.invalid", "api_key_env": "P_KEY" } } });
    let error = catalog(config, &[]).unwrap().resolve("p/m").unwrap_err();
    assert!(error.code == Code::NoModel && error.detail.contains("set P_KEY"), "{error}");
}

#[test]
fn prices_come_from_the_configuration_then_from_the_list_at_the_served_tier() {
    let entry = json!({ "context_window": 9000, "price": { "input": 2, "output": 10, "cache_read": 1 } });
    let catalog = local(json!({ "models": { "local/gpt-5.5": entry } })).unwrap();
    let usage = Usage::tokens(1000, 2000, 3000, 4000);
    let facts = |model: Model| (model.context_window(), model.cost(&usage, None));
    assert_eq!(facts(catalog.resolve("local/gpt-5.5").unwrap()), (9000, Some(0.033)));
    assert_eq!(facts(catalog.resolve("local/other").unwrap()), (128_000, None));

    let claude = model("gateway/claude-sonnet-4-5");
    assert_eq!(json!(claude.price()), json!({ "input": 3.0, "output": 15.0, "cache_read": 0.3, "cache_write": 3.75 }));
    assert!((claude.cost(&usage, Some("standard")).unwrap() - 0.0489).abs() < 1e-9);
    let at = |tier| model("openai/gpt-5.5").cost(&usage, Some(tier)).unwrap();
    assert!(at("flex") < at("default") && at("default") < at("priority") && at("priority") == at("fast"));
}

#[test]
fn a_model_gets_the_nearest_thinking_level_that_it_takes() {
    use Thinking::*;
    for (id, asked, given) in [
        ("openai/gpt-5.6-sol", Minimal, Some(Low)),
        ("openai/gpt-5-2025-08-07", Off, Some(Minimal)),
        ("openai/gpt-5.3-codex", Off, Some(Off)),
        ("openai/gpt-6-luna", Off, Some(Off)),
        ("openai/gpt-6-sol", Off, Some(Off)),
        ("openai/gpt-6.1-sol", Off, Some(Low)),
        ("gemini/gemini-3.5-flash", Off, Some(Minimal)),
        ("gemini/gemini-3.8-flash", Off, Some(Low)),
        ("gemini/gemini-pro-latest", Max, Some(High)),
        ("ollama/qwen3", Minimal, Some(Low)),
        ("ollama/qwen3", Xhigh, Some(High)),
        ("openai/o3", Max, Some(High)),
        ("openai/gpt-4o", High, None),
        ("anthropic/claude-3-5-haiku-latest", High, None),
        ("anthropic/claude-sonnet-4-20250514", Max, Some(Xhigh)),
        ("anthropic/claude-fable-5-1", Off, Some(Low)),
        ("openrouter/anthropic/claude-opus-5.5", Off, Some(Low)),
        ("deepseek/deepseek-v4-pro", Medium, Some(High)),
        ("chat/unheard-of", Xhigh, Some(Xhigh)),
    ] {
        assert_eq!(model(id).thinking(asked), given, "{id}");
    }
}

#[test]
fn a_service_tier_goes_only_to_what_may_be_openai() {
    for (id, is_sent) in [("openai/m", true), ("chat/m", true), ("messages/m", false), ("gemini/m", false)] {
        assert_eq!(model(id).service_tier(ServiceTier::Flex).is_some(), is_sent, "{id}");
    }
    let tiers = [ServiceTier::Flex, ServiceTier::Priority].map(|tier| model("groq/m").service_tier(tier));
    assert_eq!(tiers, [Some(ServiceTier::Flex), None]);
}

#[test]
fn a_provider_that_may_be_meant_for_another_program_does_not_take_the_default() {
    for (env, provider) in [
        ([("ANTHROPIC_BASE_URL", "http://a.invalid"), ("OPENAI_API_KEY", KEY)], "openai"),
        ([("OPENAI_BASE_URL", "http://a.invalid"), ("GROQ_API_KEY", KEY)], "openai"),
        ([("ANTHROPIC_BASE_URL", "http://a.invalid"), ("OPENAI_BASE_URL", "http://b.invalid")], "anthropic"),
        ([("ANTHROPIC_BASE_URL", "https://api.anthropic.com"), ("OPENAI_BASE_URL", "http://b.invalid")], "openai"),
        ([("GOOGLE_API_KEY", KEY), ("OLLAMA_HOST", "a.invalid")], "ollama"),
        ([("DEEPSEEK_API_KEY", KEY), ("OLLAMA_HOST", "a.invalid")], "ollama"),
    ] {
        assert_eq!(catalog(json!({}), &env).unwrap().default_model().unwrap().provider().name, provider, "{env:?}");
    }
}

#[test]
fn a_model_that_is_too_recent_to_be_listed_is_found_by_its_bare_id() {
    let catalog = catalog(json!({}), &[("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", KEY)]).unwrap();
    for (name, id, limit) in
        [("claude-opus-9-1", "anthropic/claude-opus-9-1", 200_000), ("gpt-9-sol", "openai/gpt-9-sol", 272_000)]
    {
        let model = catalog.resolve(name).unwrap();
        assert_eq!((model.id(), model.context_window(), model.has_price()), (id, limit, false));
    }
    assert_eq!(resolved(&catalog, "claude-sonet-4-5"), Err(Code::UnknownModel));
}

#[test]
fn input_may_use_neither_the_reserve_for_output_nor_more_than_the_price_step() {
    for (id, window, limit, step) in [
        ("openai/gpt-6.1-sol", 1_050_000, 922_000, Some(272_000)),
        ("openai/gpt-5", 400_000, 272_000, None),
        ("anthropic/claude-haiku-5-5", 1_000_000, 1_000_000, Some(100_000)),
        ("anthropic/claude-opus-5-5", 1_000_000, 1_000_000, None),
        ("vertex/google/gemini-3.8-flash", 1_000_000, 1_000_000, None),
    ] {
        let model = model(id);
        assert_eq!(
            (model.context_window(), model.known_input_limit(), model.price_step()),
            (window, Some(limit), step),
            "{id}"
        );
    }
}

#[test]
fn an_hour_in_the_cache_costs_twice_the_rate_of_input() {
    let priced =
        local(json!({ "models": { "local/m": { "price": { "input": 2, "output": 10, "cache_write": 2.5 } } } }));
    let terms = crate::prices::Terms { tier: None, long_writes: 600_000 };
    for model in [model("anthropic/claude-sonnet-5-5"), priced.unwrap().resolve("m").unwrap()] {
        assert!((model.cost_on(&Usage::tokens(0, 0, 0, 1_000_000), terms).unwrap() - 3.4).abs() < 1e-9, "{model:?}");
    }
}

#[test]
fn a_key_has_one_source() {
    for (key, named) in [
        (json!({ "api_key_env": "K", "api_key_command": "true" }), "only one"),
        (json!({ "api_key_file": "key" }), "absolute"),
        (json!({ "api_key_env": "K", "api_key_ttl_s": 1 }), "api_key_ttl_s"),
        (json!({ "api_key_header": "api key" }), "api_key_header"),
    ] {
        let mut provider = key;
        (provider["api"], provider["base_url"]) = ("anthropic".into(), "http://a.invalid".into());
        let problem = catalog(json!({ "providers": { "p": provider } }), &[]).err().unwrap();
        assert!(problem.contains(named), "{problem}");
    }
}

#[test]
fn a_model_in_use_gets_its_price_from_the_first_list_that_has_one() {
    let catalog = catalog(json!({}), &[("OPENAI_API_KEY", KEY)]).unwrap();
    let list = |rate: u32| {
        let models = json!([{ "id": "nova", "match": { "equals": "nova" }, "prices": { "input_mtok": rate } }]);
        json!([{ "id": "openai", "name": "OpenAI", "api_pattern": "x", "models": models }]).to_string().into_bytes()
    };
    let model = catalog.resolve("openai/nova").unwrap();
    assert!(!model.has_price());
    for rate in [3, 5] {
        catalog.lists().replace(list(rate)).unwrap();
        assert_eq!(model.price().map(|price| price.input), Some(3.0));
    }
    assert!(catalog.lists().replace(b"[]".into()).is_err());
}

#[test]
fn a_key_does_not_take_a_private_servers_model_to_its_vendor() {
    for (key, name) in
        [("GOOGLE_API_KEY", "my-coder"), ("GEMINI_API_KEY", "my-coder"), ("GROQ_API_KEY", "gpt-oss-120b")]
    {
        let env = [("OPENAI_BASE_URL", "http://a.invalid"), ("SUBAGENTD_DEFAULT_MODEL", name), (key, KEY)];
        assert_eq!(catalog(json!({}), &env).unwrap().default_model().unwrap().id(), format!("openai/{name}"));
    }
}

#[test]
fn an_address_without_a_key_has_its_aliases_only_if_it_is_in_use() {
    let env = [("ANTHROPIC_BASE_URL", "http://a.invalid"), ("OPENAI_API_KEY", KEY)];
    for (default, env, has_them) in
        [("", &env[..], false), ("", &env[..1], true), ("opus", &env[..], true), ("anthropic/m", &env[..], true)]
    {
        let catalog = catalog(json!({ "default_model": default }), env).unwrap();
        assert_eq!(catalog.resolve("sonnet").is_ok(), has_them, "{default} {env:?}");
    }
}

#[test]
fn an_ambiguous_default_is_refused() {
    let catalog = catalog(json!({ "default_model": "nano" }), &[("OPENAI_API_KEY", KEY)]).unwrap();
    assert!(catalog.default_model().unwrap_err().detail.contains("fits several"));
}

/// A catalog that starts with OpenAI's `models` in its cached list, each as its id, its window and its prices.
fn with_fetched(models: &[(&str, u64, Value)], aliases: &Value) -> Catalog {
    let listed = |(id, window, rates): &(&str, u64, Value)| {
        let rule = json!({ "equals": id });
        json!({ "id": id, "match": rule, "context_window": window, "prices": rates })
    };
    let models = Vec::from_iter(models.iter().map(listed));
    let list = json!([{ "id": "openai", "name": "OpenAI", "api_pattern": "x", "models": models }]);
    let file = std::env::temp_dir().join(format!("subagentd-prices-{:x}", rand::random::<u64>()));
    std::fs::write(&file, list.to_string()).unwrap();
    let config = CatalogConfig {
        providers: from_json(&json!({ "openai": { "api": "openai-chat", "base_url": "http://127.0.0.1:1/v1" } })),
        aliases: from_json(aliases),
        list_file: Some(file.clone()),
        ..CatalogConfig::default()
    };
    let catalog = Catalog::new(config, &|_| None);
    std::fs::remove_file(file).unwrap();
    catalog.unwrap()
}

#[test]
fn a_fetched_list_neither_takes_a_name_away_nor_stops_the_server() {
    let ids = ["gpt-5.4-nano", "gpt-5.4-nano-2", "gpt-5-nova-1", "gpt-5-nova-2"];
    let models = ids.map(|id| (id, 9000, json!({ "input_mtok": 1 })));
    let catalog = with_fetched(&models, &json!({ "fast": "5.4-nano", "new": "nova" }));
    for (name, id) in [("fast", "gpt-5.4-nano"), ("6.1-sol", "gpt-6.1-sol"), ("nova-2", "gpt-5-nova-2")] {
        assert_eq!(catalog.resolve(name).unwrap().name(), id);
    }
    assert_eq!(resolved(&catalog, "new"), Err(Code::UnknownModel));
}

#[test]
fn a_fetched_entry_without_rates_or_a_window_is_passed_over() {
    let models = [("gpt-5.5", 9000, json!({})), ("gpt-5", 0, json!({ "input_mtok": 1 })), ("nova", 9000, json!({}))];
    let catalog = with_fetched(&models, &json!({}));
    let facts = |model: Model| (model.context_window(), json!(model.price()));
    for id in ["openai/gpt-5.5", "openai/gpt-5", "openai/nova"] {
        assert_eq!(facts(catalog.resolve(id).unwrap()), facts(model(id)), "{id}");
    }
}
