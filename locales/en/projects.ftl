### Many projects: their controls, their list, and the audit log.

## Controls

controls = Pause and limits
project-status-active = Active
project-status-paused = Paused
project-paused = Sending is paused
project-resumed = Sending has resumed
paused-by-manual = An owner has paused sending
paused-by-bounce_rate = Sending is paused for too many bounces
paused-by-complaint_rate = Sending is paused for too many complaints
project-paused-hint = Mail is accepted, and waits until an owner resumes sending. Webhooks go on.
on-hold = This server is on hold
on-hold-hint = It was started with --hold, so no mail and no webhook leaves it. All that waits will leave once it is started without.
daily-limit-reached = The daily limit is reached
daily-limit-reached-hint = New mail is refused until midnight UTC.
only-allowed-get-mail = Only allowed recipients get mail
only-allowed = Send only to allowed recipients
only-allowed-hint = Mail to anyone else goes to the simulator, which reports it as delivered.
allowed-recipients = Allowed addresses and @domains
recipients-a-day = Recipients a day
recipients-a-day-hint = Past this, mail is refused until midnight UTC.
accepted-today = Today: { $count }.
pause-above = Pause by itself above
bounces-percent = Bounces, %
complaints-percent = Complaints, %
pause-after = From this many recipients on
pause-above-hint = Of the last 24 hours, without simulated mail and mail from before a resume.
may-send-essential = May send essential mail
may-send-essential-hint = Such mail reaches people who have complained before.
purge = Cancel unsent mail
purge-hint = All mail that is queued, scheduled or waiting for a retry is canceled.
project-purged =
    { $count ->
        [one] Mail to { $count } recipient is canceled
       *[other] Mail to { $count } recipients is canceled
    }
delete-project = Delete the project
delete-project-hint = Deleting a project removes its keys, domains, emails, events and stop-list for good. Unsent mail is not sent.
type-the-name = To confirm, type “{ $name }”
project-deleted = “{ $name }” is deleted

## All projects

all-projects = All projects
all-projects-hint = The worst rates of bounces and complaints come first. Simulated mail is left out.
no-such-projects-hint = No project has this in its name.
projects-left-out =
    { $count ->
        [one] { $count } more project is not shown. Search for it by name.
       *[other] { $count } more projects are not shown. Search for them by name.
    }
for-all-projects = Gets the events of all projects
for-all-projects-hint = Only owners see it.

## The audit log

audit-log = Audit log
audit-log-hint = Who changed settings and access, and when.
change = Change
who = Who
change-project_created = Project created
change-project_updated = Settings changed
change-project_paused = Sending paused
change-project_resumed = Sending resumed
change-project_purged = Unsent mail canceled
change-project_deleted = Project deleted
change-key_created = Key created
change-key_revoked = Key revoked
change-domain_created = Domain added
change-domain_updated = Domain changed
change-domain_deleted = Domain removed
change-webhook_created = Endpoint added
change-webhook_updated = Endpoint changed
change-webhook_deleted = Endpoint removed
change-route_created = Route added
change-route_updated = Route changed
change-route_deleted = Route removed
change-routing_updated = Routing rules changed
change-invitation_created = Invitation made
change-invitation_revoked = Invitation revoked
change-member_joined = Invitation accepted
change-member_updated = Account changed
change-member_removed = Member removed
change-suppression_removed = Address taken off the stop-list
change-suppressions_removed = Addresses taken off the stop-list in bulk
change-template_created = Template made
change-template_updated = Template changed
change-template_published = Template published
change-template_deleted = Template removed

## Settings and forms

alerts-need-a-domain = No alert can be sent until there is a verified domain to send it from.
invitee = For whom
invitee-hint = Only to tell the invitations apart. No email is sent.
owner-invitation-created = The invitation is ready. It makes an owner of every project
join-as-owner = Join as an owner
show-password = Show the password
page-is-stale = This page no longer updates.
problem-under-way = This form is still being carried out. Reload the page in a moment to see what came of it.
