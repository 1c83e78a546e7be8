"""The `test-page` command."""

from typing import Annotated

import typer

from app.errors import ConfigurationError, DeliveryError


def send_test_page(
    context: typer.Context,
    unit: Annotated[str | None, typer.Option(metavar="NAME", help="Page only this unit's recipients.")] = None,
    recipient: Annotated[
        str | None, typer.Option(metavar="NAME", help="Page only the recipients with this name.")
    ] = None,
) -> None:
    """Send a test page to each recipient in the settings, and say which were sent."""
    from app.delivery.page_text import trial_page
    from app.delivery.pagers import Pager
    from app.settings import load_settings

    settings = load_settings(context.obj)
    if unit is None:
        groups = {name: configured.recipients or [] for name, configured in settings.units.items()}
        groups |= {"Any other unit": settings.recipients, "Operations": settings.operations_recipients}
    elif name := settings.configured_unit(unit):
        groups = {name: settings.recipients_of(name)}
    else:
        raise ConfigurationError(
            f"The settings have no unit {unit!r}. They have: {', '.join(settings.units) or 'none'}."
        )
    pagers = [
        (group, person.name, Pager(person))
        for group, recipients in groups.items()
        for person in recipients
        if recipient is None or person.name.casefold() == recipient.casefold()
    ]
    if not pagers:
        named = f" named {recipient!r}" if recipient else ""
        raise ConfigurationError(f"The settings have no recipient{named} to page. See docs/units.md.")
    failures = 0
    for group, name, pager in pagers:
        try:
            pager.send(trial_page(group, settings.public_url))
            print(f"{group}, {name}: sent")
        except DeliveryError as error:
            print(f"{group}, {name}: NOT SENT, {error}")
            failures += 1
    if failures:
        raise DeliveryError(f"{failures} of {len(pagers)} pages were not sent. Check those recipients' URLs.")
