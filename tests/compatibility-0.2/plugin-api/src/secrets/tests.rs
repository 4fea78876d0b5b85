//! In the cases, `|` divides a command's words and `§` stands for the secret.

use super::{MASK, mask, mask_command};

fn masked(command: &str) -> String {
    let words = mask_command(command.split('|').map(str::as_bytes));
    String::from_utf8(words.join(&b'|')).unwrap()
}

#[track_caller]
fn assert_masks(case: &str, secret: &str) {
    let expected = case.replace('§', MASK);
    assert_eq!(masked(&case.replace('§', secret)), expected);
    assert_eq!(masked(&expected), expected, "masking twice changes nothing");
}

#[test]
fn the_usual_forms_are_masked_and_the_rest_of_the_command_stays() {
    for case in [
        "vllm|serve|--api-key|§|--port|8000",
        "vllm|serve|--api-key|§|§|model",
        "run|--token=§|--hf_token|§|-password|§|--wandb.apiKey|§",
        "env|HF_TOKEN=§|AWS_SECRET_ACCESS_KEY=§|PGPASSWORD=§|DB_PASS=§|API_KEY_2=§|train",
        "bash|-c|HF_TOKEN=§ python train.py --lr 0.1",
        "bash|-lc|export OPENAI_API_KEY='§'; serve --api-key \"§\" --port 1 && echo done",
        "sh|-c|serve --api-key \\\n  § --port 1",
        "curl|-H|Authorization: §|-H|X-Api-Key: §|-u|me:§|--user=me:§",
        "sh|-c|curl -H 'Authorization: §' -H \"Cookie: §\" -u me:§ host",
        "run|--header|Bearer §",
        r#"run|--config|{"api_key": "§", "n": 4, "db": {"password":"§"}}"#,
        r#"sh|-c|run "{\"token\": \"§\", \"n\": 4}""#,
        "python|-c|login(token='§'); run(['serve', '--api-key', '§', '--port', '1'])",
        "run|--options|user=me,password=§,port=5|Server=db;Pwd=§;Port=5",
        "run|https://host/v1?model=a&api_key=§&n=4|https://blob/a?sv=1&sig=§",
        "run|--db=postgres://me:§@host:5432/db|redis://:§@host|me:§@tcp(host)/db",
        "git|clone|https://§@host/repository",
        "wandb|login|§",
        "serve --api-key § --port 8000",
    ] {
        assert_masks(case, "hunter2SECRET");
    }
}

#[test]
fn awkward_secrets_are_masked_whole() {
    for (case, secret) in [
        ("run|--password|§|x", "two words 'quoted' é"),
        ("run|--password=§|x", "two words; a&b=c"),
        ("run|--api-key|§|x", "-Xy_3kP"),
        ("run|--private-key|§|x", "-----BEGIN KEY-----\nabc\n"),
        ("curl|-H|Authorization: §|x", "Basic bWU6cHc="),
        ("sh|-c|run --password '§' x", "two \"words\""),
        ("sh|-c|run --password § x", r"'it'\''s a secret'"),
        ("sh|-c|run --password § x", r"two\ words"),
        ("sh|-c|export \"PASSWORD=§\" && run", "two words"),
        ("sh|-c|run --api-key § x", "first,second"),
        (r#"run|{"password": "§", "n": 4}"#, r#"a\"b c"#),
        (r#"run|{"api_keys": §, "n": 4}"#, r#"["a", "b"]"#),
        ("run|mysql://me:§@host/db", "p@ss:w#rd"),
        ("run|s3://me:§@bucket/a", "ab/cd+ef"),
        ("run|-k|§|--model=§", "hf_abcdefghijKLMNOPqrstuvwxyz"),
    ] {
        assert_masks(case, secret);
    }
}

#[test]
fn a_key_in_the_place_of_a_user_is_masked() {
    let key = "hf_abcdefghijKLMNOPqrstuvwxyz";
    for (case, secret) in [
        ("curl|-u|§|host", format!("{key}:")),
        ("sh|-c|curl --user § host", "4f9a0c77d1e2b3a4:X".to_owned()),
        ("git|clone|https://§@host/a", format!("me+{key}")),
        ("run|db://§@host/a", "me;password=hunter2".to_owned()),
    ] {
        assert_masks(case, &secret);
    }
    assert_eq!(mask(&format!("{key}:pw@host")), "REDACTED:REDACTED@host");
}

/// Reading the rest of the text again for each piece would take many minutes.
#[test]
fn a_long_text_without_blanks_or_closing_brackets_is_masked_in_linear_time() {
    for piece in ["a=1,", "key,", "login [ ", "-u [ "] {
        let text = piece.repeat(50_000) + " --token hunter2";
        assert!(!mask(&text).contains("hunter2"), "{piece}");
    }
}

#[test]
fn ordinary_arguments_stay() {
    for command in [
        "vllm|--max-tokens|4096|--tokenizer|meta/llama|--max-num-batched-tokens=8192",
        "run|--eos-token|</s>|--pad_token=<pad>|--token-budget|4096|--sort-key|loss",
        "run|--api-key-file|/run/key|--password-stdin|input|--no-auth|model|PWD=/home/me",
        "run|--use-auth-token|--epochs|3000|--token|true|--pass|2|--monkey=business",
        "python|-u|train.py|--user|1000:1000|image:1.0@sha256:abc|hf_transfer_and_other_things",
        "run|https://host:8080/a@b|ssh://git@host:22/a|http://[::1]:80/@a|git@host:a/b",
        "bash|-c|TOKEN= run --key-value-heads 8 --keyframes 1000",
        r#"run|{"max_tokens": 1000, "tokenizer": "a"}|größe||"#,
    ] {
        assert_eq!(masked(command), command);
    }
}

#[test]
fn any_text_can_be_masked_and_stays_utf_8() {
    let pieces = [
        "token", "--key", "-u", "cookie", "a", "é", "=", ":", "://", "@", "/", " ", "\"", "'",
        "\\", "\n", ",", "[", "{", "}", "&",
    ];
    let mut seed = 1_u64;
    let mut piece = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        pieces[(seed >> 33) as usize % pieces.len()]
    };
    for _ in 0..20_000 {
        let text: String = (0..9).map(|_| piece()).collect();
        assert!(!mask(&text).contains('\u{fffd}'), "{text:?}");
        assert!(masked(&format!("run|{text}")).starts_with("run|"), "{text:?}");
    }
}
