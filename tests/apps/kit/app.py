from aws_cdk import App, Stack
from shop import checkout, order, review, reviewed, rush

from amends import Workflows

app = App()
Workflows(Stack(app, "Shop"), "Workflows", workflows=[order, checkout, review, reviewed, rush], console=False)
app.synth()
