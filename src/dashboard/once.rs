//! A form is carried out once, and to its end. The script gives each a random name, and sends the same name again if the
//! answer was lost.

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Redirect, Response};

use super::problem::{Problem, Result};
use super::visitor::Visitor;
use crate::keyring::sha256;
use crate::store::sent_forms::SentForm;

pub async fn carry_out(visitor: &Visitor, handler: impl Future<Output = Response> + Send + 'static) -> Result {
    let (name, database) = (visitor.field("once"), visitor.database().clone());
    if name.is_empty() || database.session(&visitor.token).await?.is_none() {
        return Ok(handler.await);
    }
    let hash = sha256(format!("{} {name}", visitor.token).as_bytes());
    let to_its_end = tokio::spawn(async move {
        match database.begin_form(&hash).await? {
            SentForm::New => {}
            SentForm::UnderWay => return Err(Problem::new(StatusCode::CONFLICT, "problem-under-way")),
            // Its notice is still waiting there.
            SentForm::Done(page) => return Ok(Redirect::to(&page).into_response()),
        }
        let response = handler.await;
        // A query may hold an address, which erasure would have to find.
        let led_to = response.headers().get(LOCATION).and_then(|page| page.to_str().ok()?.split('?').next());
        if let Err(error) = database.end_form(&hash, led_to).await {
            tracing::warn!(%error, "could not note that a form is done");
        }
        Ok(response)
    });
    to_its_end.await?
}
