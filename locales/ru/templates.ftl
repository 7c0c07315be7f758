### Шаблоны.

## The list

templates-hint = Меняйте текст писем без выпуска новой версии приложения.
new-template = Новый шаблон
no-templates = Шаблонов пока нет
no-templates-hint = Начните с чека, кода для входа или сброса пароля.
last-change = Изменён
template-draft = Черновик
template-published = Опубликован
template-changed = Есть неопубликованные правки
alias = Псевдоним
alias-hint = По этому имени шаблон отправляет ваше приложение.
start-from = Основа
starter-receipt = Чек
starter-login_code = Код для входа
starter-password_reset = Сброс пароля
blank-template = Пустой шаблон
shared-layout = Общий макет
template-created = Шаблон создан
template-removed = Шаблон удалён
made-from = Шаблон

## The editor

save-draft = Сохранить черновик
draft-saved = Черновик сохранён
problem-empty-template = Сначала напишите HTML или текст.
publish = Опубликовать
template-now-published = Опубликовано. Новые письма используют эту версию
compare-and-history = Сохранить и сравнить с версией
duplicate = Создать копию
remove-template = Удалить шаблон
remove-template-hint = Его версии тоже будут удалены, а отправка по нему перестанет работать.
template-html = Код HTML
template-html-hint = Переменная пишется в двойных фигурных скобках. Язык шаблонов — Handlebars.
sample-values = Примеры значений
sample-values-hint = JSON для предпросмотра и теста. Переменная без значения показывается своим именем в скобках.
template-text-hint = Если оставить пустым, текстовая версия создаётся из HTML.
template-variables = Обязательные переменные и запасные значения
template-variables-hint = Переменную без запасного значения нужно передавать всегда:
template-test-hint = Черновик будет сохранён и отправлен с примерами значений.
on-a-desktop = Компьютер
on-a-phone = Телефон
is-unescaped = «{ $name }» не экранируется, поэтому её значение может добавить любой HTML. Если это не ваш собственный HTML, поставьте две скобки.

## Versions

versions = Опубликованные версии
draft-against-version = Что изменилось от этой версии к черновику
no-differences = Черновик совпадает с этой версией.
restore-version = Вернуть эту версию
restore-question = Заменить черновик этой версией?
version-restored = Версия возвращена в черновик. Опубликуйте её, чтобы она отправлялась
no-versions = Публикаций ещё не было
no-versions-hint = При каждой публикации сохраняется версия, к которой можно вернуться.

## What is wrong

place-subject = Тема, позиция { $column }
place-html = HTML, строка { $line }, позиция { $column }
place-text = Текст, строка { $line }, позиция { $column }
fault-syntax = Здесь ошибка в записи. Проверьте, закрыты ли скобки и блоки.
fault-wrong_closing_tag = Открыт блок «{ $name }», а закрывается другой.
fault-unsupported = «{ $name }» не поддерживается или записано с другими аргументами.
fault-too_large = Шаблон может занимать до 512 КБ. Вынесите картинки на сайт или разбейте его на части.
fault-too_complex = Шаблон слишком сложен: в нём может быть до 10 000 тегов.
fault-too_deep = Блоки и части можно вкладывать не глубже 32 уровней.
fault-no_such_partial = Нет опубликованного шаблона с псевдонимом «{ $name }».
fault-too_many_partials = Шаблон может включать не больше 50 других.
fault-includes_itself = Шаблон «{ $name }» включал бы сам себя.
fault-missing_variable = У переменной «{ $name }» нет значения.
fault-reserved_variable = Переменную «{ $name }» заполняет Synapsea, задавать её нельзя.
fault-wrong_type = У значения «{ $name }» неподходящий тип.
fault-needs_list = «{ $name }» работает только в рассылках.
fault-too_much_work = Шаблон заполняется слишком долго. Проверьте вложенные циклы.
fault-too_much_output = Письмо получилось бы больше 25 МБ.
problem-alias = В псевдониме допустимы буквы, цифры, точки, дефисы и подчёркивания, например order-receipt.
problem-alias-taken = Этот псевдоним занят другим шаблоном.
problem-included = Этот шаблон включён по псевдониму в «{ $name }». Сначала опубликуйте тот без него.
problem-samples = Примеры значений должны быть объектом JSON. Проверьте строку { $name }.
problem-variables = Переменные должны быть списком JSON, как в примере. Проверьте строку { $name }.
problem-unseen-changes = Этот черновик изменил и кто-то другой. Сохраните его, проверьте результат и затем опубликуйте.
