//! The ways to evaluate an expression agree, and its value is valid JSON.

#![no_main]

use brisa_expression::Expression;
use brisa_record::csv::Dialect;
use brisa_record::{Record, Rows, Shape};

const JSON: &str = r#"{"n":7,"big":18446744073709551615,"least":-9223372036854775808,"x":1.10,
    "huge":1e308,"nil":null,"s":"h\u00e9 ","t":"2024-03-31 00:30","b":true,"o":{"a":[2.5]},
    "l":[1,"a",null,[2]]}"#;

fn records() -> [Record; 2] {
    let names = ["n", "big", "least", "x", "huge", "nil", "s", "t", "b", "o", "l"];
    let mut rows = Rows::new("007,1e30,-0,.5,NaN,,\"a\"\"b\",1700000000,TRUE,NA, 1".into());
    rows.add_csv(&Shape::of_csv(names, Dialect::new(b','), "fuzz"), |_, _| {});
    [JSON.parse().unwrap(), rows.finish().remove(0)]
}

libfuzzer_sys::fuzz_target!(|source: &str| {
    let Ok(expression) = source.parse::<Expression>() else { return };
    let mut shown = Vec::new();
    for (record, time) in records().iter().zip([i64::MIN, i64::MAX]) {
        let (number, holds) = (expression.number(record, time), expression.test(record, time));
        if let Some(plain) = expression.plain_number(record) {
            assert_eq!(number, Ok(Some(plain)));
        }
        let Ok(value) = expression.value(record, time) else {
            assert!(number.is_err() && holds.is_err());
            continue;
        };
        if let Some(flag) = value.borrow().as_bool() {
            assert_eq!(holds, Ok(flag));
            // A choice is no condition unless both its branches may be.
            assert!(expression.may_be_condition() || source.contains('?'));
        }
        let json = Record::new().with("value", value).to_string();
        assert_eq!(json.parse::<Record>().unwrap().to_string(), json);
        shown.push(json);
    }
    assert!(!expression.is_constant() || shown[0] == shown[1]);
});
