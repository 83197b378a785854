//! Functions of text. Positions and sizes count characters.

use std::sync::LazyLock;

use super::Parameter::{Number, Present, Regex, Text};
use super::convert::string;
use super::{Function, function};
use crate::datum::{Class, Datum};
use crate::expression::{ExpressionError, Result};

/// Some functions multiply the lengths of two fields, so that one row could ask for all memory.
const LONGEST_TEXT: usize = 64 << 20;

pub(super) static FUNCTIONS: &[Function] = &[
    function("size", &[Present], |values| match values[0].class() {
        Class::List => Datum::integer(values[0].list()?.len()),
        Class::Object => Datum::integer(values[0].members()?.len()),
        _ => Datum::integer(values[0].text()?.chars().count()),
    }),
    function("contains", &[Text, Text], |values| test(values, |text, part| text.contains(part)))
        .test(),
    function("startsWith", &[Text, Text], |values| {
        test(values, |text, part| text.starts_with(part))
    })
    .test(),
    function("endsWith", &[Text, Text], |values| test(values, |text, part| text.ends_with(part)))
        .test(),
    function("lower", &[Text], |values| changed(values, str::to_lowercase)),
    function("upper", &[Text], |values| changed(values, str::to_uppercase)),
    function("lowerAscii", &[Text], |values| changed(values, str::to_ascii_lowercase)),
    function("upperAscii", &[Text], |values| changed(values, str::to_ascii_uppercase)),
    function("trim", &[Text], |values| changed(values, |text| text.trim().to_owned())),
    function("replace", &[Text, Text, Text], |values| {
        let (text, old, new) = (values[0].text()?, values[1].text()?, values[2].text()?);
        // Counting takes a second pass, which short texts are spared.
        if (text.len() + 1).saturating_mul(new.len() + 1) > LONGEST_TEXT {
            let count = text.matches(&*old).count();
            check_length(
                count.saturating_mul(new.len()).saturating_add(text.len() - count * old.len()),
            )?;
        }
        Ok(Datum::Text(text.replace(&*old, &new)))
    }),
    function("substring", &[Text, Number, Number], |values| {
        let position = |value: &Datum| value.whole::<usize>("a position in text");
        let (start, end) = (position(&values[1])?, values.get(2).map_or(Ok(usize::MAX), position)?);
        Ok(Datum::Text(values[0].text()?.chars().take(end).skip(start).collect()))
    })
    .optional(1),
    function("indexOf", &[Text, Text], |values| {
        let text = values[0].text()?;
        text.find(&*values[1].text()?)
            .map_or(Datum::integer(-1), |at| Datum::integer(text[..at].chars().count()))
    }),
    function("split", &[Text, Text], |values| {
        let (text, separator) = (values[0].text()?, values[1].text()?);
        let parts =
            text.split(&*separator).filter(|part| !(separator.is_empty() && part.is_empty()));
        Ok(Datum::List(parts.map(|part| Datum::Text(part.into())).collect()))
    }),
    function("join", &[Present, Text], |values| {
        let separator = values.get(1).map_or(Ok("".into()), Datum::text)?;
        let list = values[0].list()?;
        let parts = Vec::from_iter(list.iter().filter(|part| !part.is_missing()).map(string));
        let between = parts.len().saturating_sub(1).saturating_mul(separator.len());
        check_length(between.saturating_add(parts.iter().map(String::len).sum()))?;
        Ok(Datum::Text(parts.join(&separator)))
    })
    .optional(1),
    function("matches", &[Text, Regex], |values| {
        Ok(Datum::Boolean(values[1].prepared_regex().is_match(&values[0].text()?)))
    })
    .test(),
    function("extract", &[Text, Regex], |values| {
        let (text, regex) = (values[0].text()?, values[1].prepared_regex());
        let found = regex
            .captures(&text)
            .and_then(|groups| groups.get(usize::from(regex.captures_len() > 1)));
        Ok(found.map_or(Datum::NULL, |found| Datum::Text(found.as_str().into())))
    }),
    function("replaceRegex", &[Text, Regex, Text], |values| {
        // To the regex crate `$1_x` is a group called `1_x`, which is replaced with nothing.
        static GROUP: LazyLock<regex::Regex> =
            LazyLock::new(|| regex::Regex::new(r"(\$\$)|\$([0-9]+)").expect("it is valid"));
        let (text, template) = (values[0].text()?, values[2].text()?);
        let template = GROUP.replace_all(&template, |found: &regex::Captures| {
            found.get(2).map_or("$$".to_owned(), |group| format!("${{{}}}", group.as_str()))
        });
        replace_regex(&text, values[1].prepared_regex(), &template).map(Datum::Text)
    }),
];

fn check_length(bytes: usize) -> Result<()> {
    match bytes {
        ..=LONGEST_TEXT => Ok(()),
        _ => Err(ExpressionError::new("the text could be longer than 64 MiB")),
    }
}

fn replace_regex(text: &str, regex: &regex::Regex, template: &str) -> Result<String> {
    // A match gives the template, with at most the match's own length for each group in it.
    if (text.len() + 1).saturating_mul(template.len() + 1) > LONGEST_TEXT {
        let groups = template.matches('$').count();
        check_length(regex.find_iter(text).fold(text.len(), |bytes, found| {
            let most = found.len().saturating_mul(groups).saturating_add(template.len());
            (bytes - found.len()).saturating_add(most)
        }))?;
    }
    Ok(regex.replace_all(text, template).into())
}

fn test(values: &[Datum], holds: impl Fn(&str, &str) -> bool) -> Result<Datum<'static>> {
    Ok(Datum::Boolean(holds(&values[0].text()?, &values[1].text()?)))
}

fn changed(values: &[Datum], change: impl Fn(&str) -> String) -> Result<Datum<'static>> {
    Ok(Datum::Text(change(&values[0].text()?)))
}
