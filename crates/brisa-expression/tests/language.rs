//! Where the language is Brisa's own. A case is an expression, and its JSON or part of its error.

use brisa_expression::Expression;
use brisa_record::csv::Dialect;
use brisa_record::{Record, Rows, Shape};

#[track_caller]
fn check(record: &Record, cases: &[(&str, Result<&str, &str>)]) {
    for &(source, want) in cases {
        let value = source.parse().and_then(|expression: Expression| expression.value(record, 0));
        let shown = value.map(|value| Record::new().with("", value).to_string());
        match (shown, want) {
            (Ok(json), Ok(want)) => assert_eq!(&json[4..json.len() - 1], want, "{source}"),
            (Err(error), Err(part)) => {
                assert!(error.to_string().contains(part), "{source}: {error}")
            }
            (shown, _) => panic!("{source} gives {shown:?}, not {want:?}"),
        }
    }
}

fn json() -> Record {
    r#"{"n":7,"big":18446744073709551615,"price":1.10,"nil":null,"digits":"12","Cost $":3,
        "id":-12345678901234567890123,"next":-12345678901234567890124,"deep":{"mag":2.5},"tags":["a","b"],"at":"2024-03-31 00:30"}"#
        .parse()
        .unwrap()
}

#[test]
fn numbers_mix_and_stay_exact() {
    check(
        &json(),
        &[
            ("n / 2", Ok("3.5")),
            ("n + 0.5 > 7", Ok("true")),
            ("price", Ok("1.10")),
            ("big - 1", Ok("18446744073709551614")),
            ("9007199254740993 > 9007199254740992.0", Ok("true")),
            ("[id == next, id > next, id == id]", Ok("[false,true,true]")),
            ("big + 1", Err("overflows")),
            ("n / (n - 7)", Err("division by zero")),
            ("sqrt(-n)", Err("not a real number")),
            (
                "[round(1.005, 2), round(-2.5), round(1250, -2), floor(-0.5)]",
                Ok("[1.01,-3,1300,-1]"),
            ),
            (
                "[pow(2, 62), least(n, nil, 9), greatest([1, 2.5])]",
                Ok("[4611686018427387904,7,2.5]"),
            ),
            ("digits > 3", Err("is text, not a number")),
            ("int(digits) + record['Cost $'] + deep.mag", Ok("17.5")),
        ],
    );
}

#[test]
fn a_missing_value_gives_null_or_false() {
    check(
        &json(),
        &[
            (
                "[nil + 1, absent * 2, upper(nil), deep.none.deeper, tags[5]]",
                Ok("[null,null,null,null,null]"),
            ),
            ("[nil < 1, nil >= 1, nil == 1, nil.contains('a')]", Ok("[false,false,false,false]")),
            (
                "[has(n), has(nil), has(deep.mag), has(record['x y'])]",
                Ok("[true,false,true,false]"),
            ),
            ("[absent == null, nil != 1, coalesce(nil, absent, n)]", Ok("[true,true,7]")),
        ],
    );
}

#[test]
fn a_cell_is_what_the_other_side_is() {
    let shape = Shape::of_csv(["zip", "n", "empty", "na", "word", "flag"], Dialect::new(b','), "");
    let mut rows = Rows::new("08123,10,,NA,oops,TRUE".into());
    rows.add_csv(&shape, |_, _| {});
    check(
        &rows.finish()[0],
        &[
            (
                "[zip == 8123, zip == '08123', zip == '8123', n > 9, n > '9']",
                Ok("[true,true,false,true,false]"),
            ),
            (
                "[empty == null, empty == '', na > 0, na + 1, flag && true]",
                Ok("[true,true,false,null,true]"),
            ),
            ("[n + n, word + word, word == 1, zip]", Ok(r#"[20,"oopsoops",false,"08123"]"#)),
            ("word > n", Err("\"oops\" is not a number")),
        ],
    );
}

#[test]
fn text_and_time_have_functions() {
    check(
        &json(),
        &[
            ("[size('héé'), 'héé'.substring(1, 2), 'héé'.indexOf('é')]", Ok(r#"[3,"é",1]"#)),
            (
                r"['k=12'.extract(r'=(\d+)'), 'ab'.replaceRegex('(a)', '$1_x$$1')]",
                Ok(r#"["12","a_x$1b"]"#),
            ),
            ("' a b '.trim().split(' ').map(x, x.upper()).join('-')", Ok(r#""A-B""#)),
            ("timestamp(at) + duration('1h30m')", Ok(r#""2024-03-31T02:00:00Z""#)),
            ("[at.getHours('Europe/Oslo'), at.getDayOfWeek(), int(eventTime())]", Ok("[1,0,0]")),
            ("timestamp('31.03.24', '%d.%m.%y') < at", Ok("true")),
            ("(timestamp(at) - timestamp('2024-03-30')).getMinutes()", Ok("1470")),
            ("timestamp('01/02/2024')", Err("is ambiguous")),
        ],
    );
}

#[test]
fn slips_are_refused_with_a_hint() {
    check(
        &json(),
        &[
            ("n = 1", Err("compare with `==`")),
            ("n > 1 and n < 9", Err("use `&&`")),
            ("n >", Err("ends too soon")),
            ("Cost $ > 1", Err("record[\"its name\"]")),
            ("digits.startswith('1')", Err("did you mean `startsWith`")),
            ("digits.matches('(')", Err("not a valid regex")),
            ("abs(1, 2)", Err("is given 2 values and takes 1")),
            ("n + 1 && true", Err("need a condition")),
        ],
    );
}

#[test]
fn what_is_past_a_limit_is_refused_and_a_long_chain_is_not() {
    let nested = |depth| format!("{}n{}", "(".repeat(depth), ")".repeat(depth));
    check(
        &json(),
        &[
            (&nested(50), Ok("7")),
            (&nested(20_000), Err("nested more than 100 deep")),
            (&format!("n{}", " + 1".repeat(10_000)), Err("nested more than 100 deep")),
            (&format!("deep{}", ".a".repeat(10_000)), Err("nested more than 100 deep")),
            (&format!("{}n == 7", "n == 1 || ".repeat(500)), Ok("true")),
            (&format!("'{}'", "x".repeat(70_000)), Err("longer than 64 KiB")),
        ],
    );
}

#[test]
fn a_row_cannot_ask_for_a_huge_text() {
    check(
        &Record::new().with("s", "a".repeat(10_000)),
        &[
            ("s.replace('a', s).size()", Err("longer than 64 MiB")),
            ("s.replaceRegex('a', s).size()", Err("longer than 64 MiB")),
            ("s.replaceRegex('.+', s.replace('a', '$0')).size()", Err("longer than 64 MiB")),
            ("s.split('').join(s).size()", Err("longer than 64 MiB")),
            ("[s.replace(s, s).size(), s.replaceRegex('a+', s).size()]", Ok("[10000,10000]")),
        ],
    );
}

#[test]
fn it_names_the_fields_that_it_needs() {
    let source = "a.b > record['c d'] && has(e) && e.f > 0 && g.exists(x, x > 1)";
    assert!(source.parse::<Expression>().unwrap().fields().eq(["a.b", "c d", "g"]));
}
