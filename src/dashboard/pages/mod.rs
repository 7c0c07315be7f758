//! A file for each part of the dashboard: its pages, and the actions that their forms lead to.

pub mod account;
pub mod audit;
mod chart;
mod checklist;
pub mod compose;
pub mod content;
pub mod controls;
pub mod deliveries;
pub mod domains;
pub mod email;
pub mod emails;
mod figures;
pub mod keys;
pub mod members;
pub mod overview;
pub mod projects;
mod providers;
pub mod reports;
pub mod resend;
pub mod routes;
pub mod rules;
pub mod settings;
mod snippets;
pub mod stats;
pub mod stop_list;
pub mod webhooks;
