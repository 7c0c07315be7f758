### Templates.

## The list

templates-hint = Change an email’s wording without a deploy.
new-template = New template
no-templates = No templates yet
no-templates-hint = Start from a receipt, a login code or a password reset.
last-change = Changed
template-draft = Draft
template-published = Published
template-changed = Has unpublished changes
alias = Alias
alias-hint = The name by which your application sends it.
start-from = Start from
starter-receipt = Receipt
starter-login_code = Login code
starter-password_reset = Password reset
blank-template = Nothing
shared-layout = Shared layout
template-created = Template made
template-removed = Template removed
made-from = Template

## The editor

save-draft = Save draft
draft-saved = Draft saved
problem-empty-template = Write the HTML or the text first.
publish = Publish
template-now-published = Published. New emails use this version
compare-and-history = Save, and compare with a version
duplicate = Duplicate
remove-template = Remove the template
remove-template-hint = Its versions go with it, and sends that name it will be refused.
template-html = HTML source
template-html-hint = A variable stands in double braces. The language is Handlebars.
sample-values = Sample values
sample-values-hint = JSON, for the preview and the test. A variable without a value shows as its name in brackets.
template-text-hint = If this is empty, the text version is made from the HTML.
template-variables = Required variables and fallbacks
template-variables-hint = One without a fallback must be in every send:
template-test-hint = The draft is saved, and sent with the sample values.
on-a-desktop = Desktop
on-a-phone = Phone
is-unescaped = “{ $name }” is not escaped, so its value can add any HTML. Use two braces, unless it is HTML that you trust.

## Versions

versions = Published versions
draft-against-version = From this version to the draft
no-differences = The draft is the same as this version.
restore-version = Restore this version
restore-question = Replace the draft with this version?
version-restored = The draft is that version now. Publish it to have it sent
no-versions = Not published yet
no-versions-hint = Each publishing keeps a version that you can go back to.

## What is wrong

place-subject = Subject, column { $column }
place-html = HTML, line { $line }, column { $column }
place-text = Text, line { $line }, column { $column }
fault-syntax = This cannot be read. Look for a tag or a block that is not closed.
fault-wrong_closing_tag = This closes another block than “{ $name }”, which is open.
fault-unsupported = “{ $name }” is not known, or is given other arguments than it takes.
fault-too_large = A template may take 512 KB. Host its images, or split it into partials.
fault-too_complex = The template is too intricate to read. It may have 10,000 tags.
fault-too_deep = Blocks and partials may be nested 32 deep.
fault-no_such_partial = No published template has the alias “{ $name }”.
fault-too_many_partials = A template may include 50 others.
fault-includes_itself = “{ $name }” would include itself.
fault-missing_variable = “{ $name }” has no value.
fault-reserved_variable = “{ $name }” is filled in by Synapsea, and cannot be given.
fault-wrong_type = The value of “{ $name }” is of another type than is needed.
fault-needs_list = “{ $name }” has a value only in list mail.
fault-too_much_work = Rendering takes too long. Look for loops within loops.
fault-too_much_output = The email would be larger than 25 MB.
problem-alias = An alias has letters, digits, dots, hyphens and underscores, such as order-receipt.
problem-alias-taken = Another template has this alias.
problem-included = “{ $name }” includes this template by its alias. Publish that one without it first.
problem-samples = The sample values must be a JSON object. Look at line { $name }.
problem-variables = The variables must be a JSON list as in the example. Look at line { $name }.
problem-unseen-changes = Someone else has changed this draft too. Save it, look at the result, and then publish.
