//! Fields that SDKs spell in several ways. Each is read as it streams by, so a huge list is refused before it is built.

use std::fmt;
use std::marker::PhantomData;

use encodify::base64::{Padding, STANDARD};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use utoipa::openapi::{ArrayBuilder, ObjectBuilder, OneOfBuilder, RefOr, Schema, Type};

use crate::sending::MAX_RECIPIENTS;

const MAX_VALUES: usize = 1 << 20;
const MAX_HEADERS: usize = 500;

/// Implements `Deserialize` with these methods of a visitor.
macro_rules! read_as {
    ($type:ident, $expected:literal, $($methods:tt)*) => {
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Reader;

                impl<'de> Visitor<'de> for Reader {
                    type Value = $type;

                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        f.write_str($expected)
                    }

                    $($methods)*
                }

                deserializer.deserialize_any(Reader)
            }
        }
    };
}

/// Describes a type to OpenAPI as one of these schemas.
macro_rules! one_of {
    ($type:ident: $($schema:expr),+) => {
        impl utoipa::PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                OneOfBuilder::new()$(.item($schema))+.into()
            }
        }

        impl utoipa::ToSchema for $type {}
    };
}

fn of_type(kind: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(kind)
}

pub struct AtMost<T, const N: usize>(pub Vec<T>);

impl<'de, T: Deserialize<'de>, const N: usize> Deserialize<'de> for AtMost<T, N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Reader<T, const N: usize>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>, const N: usize> Visitor<'de> for Reader<T, N> {
            type Value = AtMost<T, N>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self::Value, A::Error> {
                let mut items = Vec::new();
                while let Some(item) = array.next_element()? {
                    if items.len() == N {
                        return Err(A::Error::custom(format_args!("has too many items; the limit is {N}")));
                    }
                    items.push(item);
                }
                Ok(AtMost(items))
            }
        }

        deserializer.deserialize_seq(Reader(PhantomData))
    }
}

pub struct Addresses(pub Vec<String>);

one_of!(Addresses: of_type(Type::String), ArrayBuilder::new().items(of_type(Type::String)).max_items(Some(MAX_RECIPIENTS)));
read_as! { Addresses, "an address or an array of addresses",
    fn visit_str<E>(self, address: &str) -> Result<Addresses, E> {
        Ok(Addresses(vec![address.to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, array: A) -> Result<Addresses, A::Error> {
        AtMost::<String, MAX_RECIPIENTS>::deserialize(SeqAccessDeserializer::new(array)).map(|all| Addresses(all.0))
    }
}

/// A string, or Resend's `{name, value}`, which becomes `name:value`.
pub struct Tag(pub String);

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Pair {
    name: String,
    #[schema(value_type = String)]
    value: Text,
}

/// A string, or a number or a boolean that the caller's language did not make one.
struct Text(String);

read_as! { Text, "a string",
    fn visit_str<E>(self, text: &str) -> Result<Text, E> {
        Ok(Text(text.to_owned()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Text, E> {
        Ok(Text(number.to_string()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Text, E> {
        Ok(Text(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Text, E> {
        Ok(Text(number.to_string()))
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Text, E> {
        Ok(Text(truth.to_string()))
    }
}

one_of!(Tag: of_type(Type::String), <Pair as utoipa::PartialSchema>::schema());
read_as! { Tag, "a string, or an object with `name` and `value`",
    fn visit_str<E>(self, tag: &str) -> Result<Tag, E> {
        Ok(Tag(tag.to_owned()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Tag, E> {
        Ok(Tag(number.to_string()))
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Tag, A::Error> {
        let Pair { name, value: Text(value) } = Pair::deserialize(MapAccessDeserializer::new(object))?;
        Ok(Tag(format!("{name}:{value}")))
    }
}

/// In the order that they were given.
#[derive(Default)]
pub struct Headers(pub Vec<(String, String)>);

read_as! { Headers, "an object of header names and their values",
    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Headers, A::Error> {
        let mut headers = Vec::new();
        while let Some((name, value)) = object.next_entry::<String, Option<Text>>()? {
            if headers.len() == MAX_HEADERS {
                return Err(A::Error::custom(format_args!("has too many headers; the limit is {MAX_HEADERS}")));
            }
            headers.extend(value.map(|Text(value)| (name, value)));
        }
        Ok(Headers(headers))
    }

    // PHP writes an empty object as `[]`.
    fn visit_seq<A: SeqAccess<'de>>(self, array: A) -> Result<Headers, A::Error> {
        let AtMost::<Pair, MAX_HEADERS>(pairs) = AtMost::deserialize(SeqAccessDeserializer::new(array))?;
        Ok(Headers(pairs.into_iter().map(|Pair { name, value }| (name, value.0)).collect()))
    }
}

impl Headers {
    /// Removes a header of this name whose value is JSON of the wanted shape. Any other is an ordinary header.
    pub fn take_json<T>(&mut self, name: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let position = self.0.iter().position(|(other, _)| other.eq_ignore_ascii_case(name))?;
        let value = read(&self.0[position].1)?;
        self.0.remove(position);
        Some(value)
    }
}

/// The values for a template. They are measured as text, before they become a tree.
#[derive(Default)]
pub struct Values(pub Map<String, Value>);

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Box::<RawValue>::deserialize(deserializer)?.get() {
            // PHP writes an empty object as `[]`.
            "[]" | "null" => Ok(Self::default()),
            json if json.len() > MAX_VALUES => {
                Err(D::Error::custom(format_args!("is larger than {} KB", MAX_VALUES >> 10)))
            }
            json => serde_json::from_str(json)
                .map(Self)
                .map_err(|error| D::Error::custom(format_args!("is not an object: {error}"))),
        }
    }
}

/// Resend's Node SDK writes `false` for a file without a name.
pub struct FileName(pub Option<String>);

read_as! { FileName, "a file name",
    fn visit_str<E>(self, name: &str) -> Result<FileName, E> {
        Ok(FileName(Some(name.to_owned())))
    }

    fn visit_bool<E: Error>(self, has_name: bool) -> Result<FileName, E> {
        if has_name { Err(E::custom("is not a file name")) } else { Ok(FileName(None)) }
    }
}

/// A file: base64, Python's list of bytes, Node's `{"type": "Buffer", "data": […]}`, or its `{"0": 104, "1": 105}`.
pub struct Content(pub Vec<u8>);

one_of!(Content: of_type(Type::String), ArrayBuilder::new().items(of_type(Type::Integer)), of_type(Type::Object));
read_as! { Content, "the file in base64",
    fn visit_str<E: Error>(self, text: &str) -> Result<Content, E> {
        // Laravel sends an invitation as it is. The colon keeps it from being base64.
        if text.trim_start().starts_with("BEGIN:VCALENDAR") {
            return Ok(Content(text.into()));
        }
        // Encoders wrap their lines, and some use the alphabet of URLs.
        let digits: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
        let bytes = STANDARD.with_padding(Padding::Optional).any_alphabet().decode(&digits);
        bytes.map(Content).map_err(|_| E::custom("is not base64; encode the file's bytes"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, array: A) -> Result<Content, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(array)).map(Content)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Content, A::Error> {
        let mut bytes = Vec::new();
        let mut has_keys = false;
        while let Some(key) = object.next_key::<String>()? {
            has_keys = true;
            match key.as_str() {
                "type" if object.next_value::<String>()? == "Buffer" => {}
                "data" => bytes = object.next_value()?,
                index if index.parse() == Ok(bytes.len()) => bytes.push(object.next_value()?),
                _ => return Err(A::Error::custom("is not a file's bytes; give them in base64")),
            }
        }
        // This is what JSON makes of an ArrayBuffer, a Blob or a promise.
        has_keys.then_some(Content(bytes)).ok_or_else(|| A::Error::custom("is an empty object; give the bytes in base64"))
    }
}
