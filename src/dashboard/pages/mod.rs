//! A file for each part of the dashboard: its pages, and the actions that their forms lead to.

pub mod account;
mod chart;
mod checklist;
pub mod compose;
pub mod content;
pub mod deliveries;
pub mod domains;
pub mod emails;
pub mod keys;
pub mod overview;
mod providers;
pub mod reports;
pub mod routes;
pub mod rules;
pub mod settings;
mod snippets;
pub mod stop_list;
pub mod webhooks;
