//! Reads types from a parsed JSON value, with little code for each type.
//!
//! serde_json also accepts an array in place of a struct, so it compiles two readers for each. This takes only an
//! object. Its errors name no line, so it is for what probe itself wrote.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Error as _, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Value};

pub fn read<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Error> {
    T::deserialize(Tree(value))
}

struct Tree<'a>(&'a Value);

impl<'de> IntoDeserializer<'de, Error> for Tree<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn items(value: &Value) -> Result<SeqDeserializer<impl Iterator<Item = Tree<'_>>, Error>, Error> {
    let items = value.as_array().ok_or_else(|| Error::custom("expected an array"))?;
    Ok(SeqDeserializer::new(items.iter().map(Tree)))
}

fn entries(
    value: &Value,
) -> Result<MapDeserializer<'_, impl Iterator<Item = (&str, Tree<'_>)>, Error>, Error> {
    let entries = value.as_object().ok_or_else(|| Error::custom("expected an object"))?;
    Ok(MapDeserializer::new(entries.iter().map(|(key, value)| (key.as_str(), Tree(value)))))
}

impl<'de> Deserializer<'de> for Tree<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(items(self.0)?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(entries(self.0)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;
    use crate::Severity;

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Sample<'a> {
        name: &'a str,
        pair: (u16, bool),
        inner: Option<Vec<Count>>,
        by_level: BTreeMap<Severity, Result<u8, String>>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Count(u64);

    #[test]
    fn it_reads_what_serde_json_reads() {
        for inner in [json!(null), json!([]), json!([1, u64::MAX])] {
            let levels = json!({"low": {"Ok": 1}, "high": {"Err": "why"}});
            let value = json!({"name": "a", "pair": [80, true], "inner": inner, "by_level": levels});
            assert_eq!(read::<Sample>(&value).unwrap(), Sample::deserialize(&value).unwrap());
        }
    }

    #[test]
    fn a_wrong_shape_is_an_error() {
        for (value, cause) in [
            (json!(["a", [80, true], null, {}]), "expected an object"),
            (json!({"name": "a", "inner": 1}), "expected an array"),
            (json!({"name": "a"}), "missing field `pair`"),
            (json!({"nmae": "a"}), "unknown field `nmae`"),
            (json!({"pair": [70_000, true]}), "expected u16"),
        ] {
            let error = read::<Sample>(&value).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
