//! Templates to start from. They share one layout, which is published with the first of them.

use serde_json::json;
use synapsea_core::id::TemplateId;

use super::{Changes, create, find, publish};
use crate::error::{Error, Result};
use crate::grant::Grant;
use crate::language::Language::{self, English, Russian};
use crate::service::Service;

const LAYOUT_ALIAS: &str = "starter-layout";

#[derive(Debug, Clone, Copy, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Starter {
    Receipt,
    LoginCode,
    PasswordReset,
}

macro_rules! source {
    ($name:literal) => {
        include_str!(concat!("../../templates/starters/", $name, ".hbs"))
    };
}

impl Starter {
    fn changes(self, language: Language) -> Changes {
        let (subject, html) = match (self, language) {
            (Self::Receipt, English) => ("Your receipt for order {{order}}", source!("receipt.en")),
            (Self::Receipt, Russian) => ("Чек по заказу № {{order}}", source!("receipt.ru")),
            (Self::LoginCode, English) => ("Your code for {{company}}", source!("login-code.en")),
            (Self::LoginCode, Russian) => ("Код для входа в {{company}}", source!("login-code.ru")),
            (Self::PasswordReset, English) => ("Reset your {{company}} password", source!("password-reset.en")),
            (Self::PasswordReset, Russian) => ("Новый пароль для {{company}}", source!("password-reset.ru")),
        };
        let mut samples = match (self, language) {
            (Self::Receipt, English) => json!({"order": 48151, "total": "$19.50", "items": [
                {"title": "Green tea, 100 g", "price": "$7.50"}, {"title": "Teapot", "price": "$12.00"},
            ]}),
            (Self::Receipt, Russian) => json!({"order": 48151, "total": "1 950 ₽", "items": [
                {"title": "Зелёный чай, 100 г", "price": "750 ₽"}, {"title": "Чайник", "price": "1 200 ₽"},
            ]}),
            (Self::LoginCode, _) => json!({"code": "481 516", "minutes": 10}),
            (Self::PasswordReset, _) => json!({"link": "https://example.com/reset?token=sample", "minutes": 30}),
        };
        samples["company"] = "Example".into();
        Changes {
            subject: Some(Some(subject.to_owned())),
            html: Some(html.to_owned()),
            samples: samples.as_object().cloned(),
            ..Changes::default()
        }
    }
}

/// `changes` give it its name and its sender. `layout_name` is for the layout, if that is new.
pub async fn add(
    service: &Service,
    grant: Grant,
    starter: Starter,
    language: Language,
    changes: Changes,
    layout_name: String,
) -> Result<TemplateId> {
    if let Err(Error::NotFound(_)) = find(service, grant, LAYOUT_ALIAS).await {
        let (alias, html) = (Some(Some(LAYOUT_ALIAS.to_owned())), Some(source!("layout").to_owned()));
        create(service, grant, Changes { name: Some(layout_name), alias, html, ..Changes::default() }).await?;
        publish(service, grant, LAYOUT_ALIAS, None).await?;
    }
    let Changes { name, alias, from, .. } = changes;
    create(service, grant, Changes { name, alias, from, ..starter.changes(language) }).await
}
