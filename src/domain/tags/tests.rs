use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::domain::time::Timestamp;

fn comment(text: &str) -> Tags {
    Tags::resolve(&Channels { comment: Some(text.into()), ..Channels::default() }, "")
}

fn problem(text: &str) -> String {
    comment(text).bad.first().expect(text).to_string()
}

#[test]
fn ra_is_read_as_people_type_it() {
    let spellings = [
        "ra:0.98",
        "RA=0.98",
        "ra: 0.98",
        "ra = .98",
        "ra:98%",
        "ra:98 %",
        "ra:0,98",
        "ra:0,980",
        "ra:9.8e-1",
        "x;ra:0.98,y",
        "needs ra:0.98.",
        "\"ra:0.98\"",
        "ra:'0.98'",
        "ra:0,98,cf:n",
        "ra:0.98,5",
        "ra:0.5 ra:0.98",
    ];
    for text in spellings {
        assert_eq!((comment(text).ra, comment(text).bad), (Some(0.98), vec![]), "{text}");
    }
    assert_eq!(comment("ra:99.9%").ra, Some(0.999));
}

#[test]
fn complexity_is_a_number_or_a_class() {
    for text in ["n", "nlogn", "linear", "O(n)", "O(n log n)", "1"] {
        assert_eq!(comment(&format!("cf:{text} ra:1")).cf, Some(1.0), "{text}");
    }
    for text in ["n2", "N3", "O(n^2)", "quadratic", "n²", "1,5"] {
        assert_eq!(comment(&format!("cf:{text},ra:1")).cf, Some(1.5), "{text}");
    }
}

#[test]
fn work_converts_bytes_and_keeps_other_units() {
    let cases = [
        ("5000MB", 5000.0, "MB"),
        ("2 gb for now", 2000.0, "MB"),
        ("1GiB", 1073.741824, "MB"),
        ("2e6samples", 2e6, "samples"),
        ("2e6 Samples cf:1", 2e6, "samples"),
        ("5epochs", 5.0, "epochs"),
        ("1,5TB", 1.5e6, "MB"),
        ("1,000,000rows", 1e6, "rows"),
    ];
    for (text, amount, unit) in cases {
        assert_eq!(comment(&format!("app:x work:{text}")).work, Some(Work { amount, unit: unit.into() }), "{text}");
    }
}

#[test]
fn the_other_keys_are_read() {
    let tags = comment("App: LSTM acc:99% latency:12 ms part:auto advice:OFF edge-beta:2 q-t1:1s q-depth:40");
    assert_eq!((tags.app.as_deref(), tags.acc, tags.latency_seconds), (Some("lstm"), Some(0.99), Some(0.012)));
    assert!(tags.auto_partition && tags.advice_off && tags.bad.is_empty());
    assert_eq!((tags.edge_beta, tags.q_t1_seconds, tags.q_depth), (Some(2.0), Some(1.0), Some(40.0)));
}

#[test]
fn a_quoted_app_name_is_read_whole() {
    for text in ["app:\"Monte Carlo\" ra:0.5", "ra:0.5,app= 'monte carlo'", "app:“monte carlo”;ra:0.5"] {
        for tags in [comment(text), comment(&latest(text))] {
            assert_eq!((tags.app.as_deref(), tags.ra), (Some("monte carlo"), Some(0.5)), "{text}");
        }
    }
    assert_eq!(comment("app:'x ra:0.5 isn't much").ra, Some(0.5));
}

#[test]
fn the_last_report_of_each_key_holds_whichever_node_took_it() {
    let add = |earlier: &str, text, second| reports::add(earlier, text, Timestamp::from_seconds(second));
    let first = add(&add("", "acc:0.5 work:2 Samples", 1), "acc:0.99", 3);
    // This node's clock steps back between its last two reports.
    let second = add(&add(&add("", "acc:0.5 work:7 rows", 2), "latency:1s", 5), "latency:2 ms", 4);
    for nodes in [[&first, &second], [&second, &first]] {
        let channels = Channels { reported: reports::merge(nodes.map(String::as_str)), ..Channels::default() };
        let tags = Tags::resolve(&channels, "");
        assert_eq!((tags.acc, tags.work, tags.latency_seconds), (Some(0.99), Work::new(7.0, "rows").ok(), Some(0.002)));
    }
}

#[test]
fn other_tools_comments_are_not_ours() {
    for text in ["rule_x_wildcards_ultra:5", "work:hard part:2", "ra 0.98", "my-app:x", "a.ra:1", "%s%n", ""] {
        assert_eq!(comment(text), Tags::default(), "{text}");
    }
}

#[test]
fn a_project_is_read_from_any_comment_and_claims_none() {
    for text in ["project:Paper-1", "rule_x project=paper-1 work:hard", "project: 'paper-1'", "ra:1;project:paper-1"] {
        for tags in [comment(text), comment(&latest(text))] {
            assert_eq!((tags.project.as_deref(), tags.is_tagged()), (Some("paper-1"), text.contains("ra:")), "{text}");
            assert_eq!(tags.bad, []);
        }
    }
    assert_eq!(comment("project:2025,42").project.as_deref(), Some("2025"));
    assert_eq!(comment(&format!("ra:0.5 project:{}", "x".repeat(129))), comment("ra:0.5"));
}

#[test]
fn a_near_miss_is_told_only_where_the_value_suits() {
    let told = |text: &str| {
        let channels = Channels { comment: Some(text.into()), ..Channels::default() };
        did_you_mean(&channels, &comment(text)).concat()
    };
    assert_eq!(told("ra:0.9 wrok:5GB"), "wrok:5GB is not a tag, and is ignored: did you mean work:5GB?");
    for (typed, meant) in [("accuracy=0.99", "acc:0.99"), ("proj:x", "project:x"), ("FC:n2", "cf:n2")] {
        assert!(told(&format!("ra:0.9 {typed}")).ends_with(&format!("mean {meant}?")), "{typed}");
    }
    for text in ["wrok:5GB", "project:x wrok:5GB", "app:x port:80 ram:4G acct:bio id:3", "ra:1 work:1GB wrok:5GB"] {
        assert_eq!(told(text), "", "{text}");
    }
}

#[test]
fn a_bad_value_names_the_cause_and_the_fix() {
    assert_eq!(problem("ra:187.7,dec:12.3"), "ra:187.7 must be a number from 0 to 1, such as 0.98 or 98%");
    assert_eq!(problem("ra:98"), "ra:98 is above 1: for a percentage write 98%");
    assert!(problem("app:x work:5,000MB").contains("thousands or decimals"));
    assert!(problem("app:x work:100 for the paper").contains("needs a unit"));
    for text in ["ra:0", "ra:nan", "ra:-1", "ra: cf:2", "cf:0", "cf:inf", "cf:1e99", "app:", "ra:1 latency:12"] {
        assert_eq!(comment(text).bad.len(), 1, "{text}");
    }
    assert!(!problem("ra:\u{1b}[2J").contains('\u{1b}'));
}

#[test]
fn stronger_channels_win_and_hide_bad_values() {
    let channels = Channels {
        reported: "acc:0.5 ra:0.1\nacc:0.9".into(),
        options: "ra:0.9".into(),
        comment: Some("ra:187.7 cf:2 acc:1".into()),
        variable: "cf:3 app:mine".into(),
    };
    let tags = Tags::resolve(&channels, "app:site work:2GB");
    assert_eq!((tags.ra, tags.cf, tags.acc, tags.app.as_deref()), (Some(0.9), Some(2.0), Some(0.9), Some("mine")));
    assert_eq!((tags.channels[&Key::Work], tags.bad), (Channel::SiteRule, vec![]));
}

#[test]
fn site_rules_match_on_all_their_patterns() {
    let rule = |account: &str, job_name: &str, tags: &str| SiteRule {
        account: Some(account.into()),
        partition: None,
        job_name: Some(job_name.into()),
        tags: tags.to_owned().try_into().unwrap(),
    };
    let rules = [rule("ml", "*", "ra:0.9 cf:2"), rule("ml", "train-*", "ra:0.95"), rule("bio", "*", "ra:0.5")];
    let site = site_tags(&rules, JobNames { account: "ml", partition: "gpu", job_name: "train-7" });
    let tags = Tags::resolve(&Channels::default(), &site);
    assert_eq!((tags.ra, tags.cf), (Some(0.95), Some(2.0)));
}

#[test]
fn strict_reading_refuses_what_a_comment_would_ignore() {
    let strictly = |text: &str| Tags::parse_strictly(text, Channel::Reported);
    assert_eq!(strictly("accuracy:0.9"), Err(TagsError::Unknown("accuracy:0.9".into())));
    assert_eq!(strictly(&" ".repeat(MAX_TAG_BYTES + 1)), Err(TagsError::TooLong));
}

#[test]
fn a_tag_is_never_cut_at_the_limit() {
    assert_eq!(comment(&format!("{} ra:0.98", "x".repeat(MAX_TAG_BYTES - 7))).ra, None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_values_in_range(text in "((ra|cf|work|O\\(|[:=,; .%e)-]|[0-9]{1,4}|\\PC)){0,24}") {
        let tags = comment(&text);
        prop_assert!(tags.ra.is_none_or(|ra| ra > 0.0 && ra <= 1.0));
        prop_assert!(tags.cf.is_none_or(|cf| cf > 0.0 && cf.is_finite()));
        prop_assert!(tags.work.is_none_or(|work| work.amount > 0.0 && work.unit.is_ascii()));
    }
}
