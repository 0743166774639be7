from django.contrib.contenttypes.models import ContentTypeManager
from django.db import migrations


class Migration(migrations.Migration):  # type: ignore[misc]
    initial = True
    dependencies = (("contenttypes", "0002_remove_content_type_name"),)
    operations = (
        migrations.CreateModel(
            name="Schedule",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": (),
                "permissions": (("operate", "Can pause, run, stop and unlock jobs"),),
            },
            bases=("contenttypes.contenttype",),
            managers=[("objects", ContentTypeManager())],
        ),
    )
