//! A form is carried out once, and to its end. The script gives each a random name, and sends the same name again if the
//! answer was lost.

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Redirect, Response};

use super::problem::{Problem, Result};
use super::visitor::Visitor;

const MAX_NAME: usize = 100;

pub async fn carry_out(visitor: &Visitor, handler: impl Future<Output = Response> + Send + 'static) -> Result {
    let name = visitor.field("once").to_owned();
    if name.is_empty() || name.len() > MAX_NAME || visitor.database().session(&visitor.token).await?.is_none() {
        return Ok(handler.await);
    }
    let visitor = visitor.clone();
    let to_its_end = tokio::spawn(async move {
        if !visitor.database().begin_form(&visitor.token, &name).await? {
            // Its notice is still waiting there.
            let led_to = visitor.session().await?.form_led_to;
            let page = led_to.ok_or(Problem::new(StatusCode::CONFLICT, "problem-under-way"))?;
            return Ok(Redirect::to(&page).into_response());
        }
        let response = handler.await;
        let led_to = response.headers().get(LOCATION).and_then(|page| page.to_str().ok());
        if let Err(error) = visitor.database().end_form(&visitor.token, &name, led_to).await {
            tracing::warn!(%error, "could not note that a form is done");
        }
        Ok(response)
    });
    to_its_end.await?
}
